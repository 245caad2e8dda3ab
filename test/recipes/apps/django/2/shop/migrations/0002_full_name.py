from django.db import migrations, models

COPY_NAME = """
update customers set full_name = name;
create function copy_name() returns trigger language plpgsql as $$
  begin
    new.full_name := coalesce(new.full_name, new.name);
    new.name := new.full_name;
    return new;
  end $$;
create trigger copy_name before insert on customers for each row execute function copy_name();
"""


class Migration(migrations.Migration):
    dependencies = [("shop", "0001_initial")]
    operations = [
        migrations.AddField("customer", "full_name", models.TextField(null=True)),
        migrations.RunSQL(COPY_NAME),
        migrations.SeparateDatabaseAndState(state_operations=[migrations.RemoveField("customer", "name")]),
    ]
