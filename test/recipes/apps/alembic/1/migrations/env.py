import os

import sqlalchemy as sa
from alembic import context

target_metadata = sa.MetaData()
applied = sa.Table("alembic_applied", target_metadata, sa.Column("revision", sa.String(32), primary_key=True))


def record(ctx, step, **_):
    applied.create(ctx.connection, checkfirst=True)
    ctx.execute(applied.delete().where(applied.c.revision == step.up_revision_id))
    if step.is_upgrade:
        ctx.execute(applied.insert().values(revision=step.up_revision_id))


with sa.create_engine(os.environ["DATABASE_URL"]).connect() as connection:
    context.configure(connection=connection, target_metadata=target_metadata, on_version_apply=record)
    with context.begin_transaction():
        context.run_migrations()
