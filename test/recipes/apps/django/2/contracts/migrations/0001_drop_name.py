from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [("shop", "0002_full_name")]
    operations = [
        migrations.RunSQL("drop function copy_name cascade"),
        migrations.RunSQL("alter table customers drop column name"),
    ]
