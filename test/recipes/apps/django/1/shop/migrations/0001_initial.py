from django.db import migrations, models


class Migration(migrations.Migration):
    operations = [
        migrations.CreateModel(
            "Customer",
            [("id", models.AutoField(primary_key=True)), ("name", models.TextField())],
            options={"db_table": "customers"},
        ),
    ]
