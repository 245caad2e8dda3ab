from alembic import op

revision = "drop_name"
down_revision = "contracts"
depends_on = "add_full_name"


def upgrade():
    op.execute("drop function copy_name cascade")
    op.drop_column("customers", "name")
