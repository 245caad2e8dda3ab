import sqlalchemy as sa
from alembic import op

revision = "add_full_name"
down_revision = "create"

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


def upgrade():
    op.add_column("customers", sa.Column("full_name", sa.Text))
    op.execute(COPY_NAME)
