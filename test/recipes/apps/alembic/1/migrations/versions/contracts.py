revision = "contracts"
down_revision = None
branch_labels = ["contract"]


def upgrade():
    pass
