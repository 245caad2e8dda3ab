from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("shop", "0002_full_name")]
    operations = [migrations.AddField("customer", "email", models.TextField(null=True))]
