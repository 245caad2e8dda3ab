import os
import sys

import sqlalchemy as sa

customers = sa.table("customers", sa.column("id"), sa.column("full_name"))
with sa.create_engine(os.environ["DATABASE_URL"]).begin() as db:
    db.execute(customers.insert().values(full_name=sys.argv[1]))
    print(*db.scalars(sa.select(customers.c.full_name).order_by(customers.c.id)), sep="\n")
