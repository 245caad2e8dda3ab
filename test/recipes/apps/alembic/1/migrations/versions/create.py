import sqlalchemy as sa
from alembic import op

revision = "create"
down_revision = None
branch_labels = ["expand"]
depends_on = "contracts"


def upgrade():
    op.create_table("customers", sa.Column("id", sa.Integer, primary_key=True), sa.Column("name", sa.Text, nullable=False))
