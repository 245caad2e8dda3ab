import os

# The host, the port and the user come from libpq's variables.
DATABASES = {"default": {"ENGINE": "django.db.backends.postgresql", "NAME": os.environ["PGDATABASE"]}}
DEFAULT_AUTO_FIELD = "django.db.models.AutoField"
# The sandbox's image of PostgreSQL has no time zones.
USE_TZ, TIME_ZONE = False, None
INSTALLED_APPS = ["shop"]

if os.environ.get("POST_MIGRATIONS"):
    INSTALLED_APPS += ["contracts"]
