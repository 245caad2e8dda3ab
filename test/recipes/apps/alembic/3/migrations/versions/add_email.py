import sqlalchemy as sa
from alembic import op

revision = "add_email"
down_revision = "add_full_name"


def upgrade():
    op.add_column("customers", sa.Column("email", sa.Text))


def downgrade():
    op.drop_column("customers", "email")
