import os
import sys

import sqlalchemy as sa
from alembic.config import Config
from alembic.script import ScriptDirectory

head = ScriptDirectory.from_config(Config("alembic.ini")).get_revision(sys.argv[1]).revision
with sa.create_engine(os.environ["DATABASE_URL"]).connect() as db:
    exists = sa.inspect(db).has_table("alembic_applied")
    sys.exit(0 if exists and head in db.scalars(sa.text("select revision from alembic_applied")) else 1)
