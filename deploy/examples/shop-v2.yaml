# Release 2 of `podtender example shop`. It renames customers.name to full_name, and no query fails.
apiVersion: migrations.coderanger.net/v1beta1
kind: Migrator
metadata: { name: shop }
spec:
  selector:
    matchLabels: { app.kubernetes.io/name: shop }
  templateSelector:
    matchLabels: { app.kubernetes.io/component: web }
  releaseLabel: app.kubernetes.io/version
  forRelease: '2'
  command: [dbmate, --wait, --no-dump-schema, -d, /release/pre, up]
  post:
    command: [dbmate, --wait, --no-dump-schema, -d, /release/post, up]
    delay: 0s # 10m by default, which leaves time for a rollback
---
# Stands in for what a real release has in its images.
apiVersion: v1
kind: ConfigMap
metadata: { name: shop-2 }
data:
  serve.sh: |
    while sleep 0.1; do
      echo "insert into customers (full_name) values ('Ada');"
      echo "insert into queries values ('2', :ERROR);"
    done | psql -q "$DATABASE_URL"
  1.sql: |
    -- migrate:up
    create table customers (id serial primary key, name text not null);
    create table queries (release text, failed boolean);
    -- migrate:down
  2.sql: |
    -- migrate:up
    -- Expand: for as long as both releases run, either name of the column works.
    alter table customers add column full_name text;
    update customers set full_name = name;
    create function copy_name() returns trigger language plpgsql as $$
      begin
        new.full_name := coalesce(new.full_name, new.name);
        new.name := new.full_name;
        return new;
      end $$;
    create trigger copy_name before insert on customers for each row execute function copy_name();
    -- migrate:down
  3.sql: |
    -- migrate:up
    -- Contract: release 1 cannot work after this.
    drop function copy_name cascade;
    alter table customers drop column name, alter column full_name set not null;
    -- migrate:down
---
apiVersion: apps/v1
kind: Deployment
metadata: { name: shop-web }
spec:
  replicas: 3
  selector:
    matchLabels: { app.kubernetes.io/name: shop, app.kubernetes.io/component: web }
  template:
    metadata:
      labels: { app.kubernetes.io/name: shop, app.kubernetes.io/component: web, app.kubernetes.io/version: '2' }
      annotations: { migrations.coderanger.net/required: 'true' }
    spec:
      terminationGracePeriodSeconds: 21
      containers:
        - name: web
          image: ghcr.io/amacneil/dbmate:2
          command: [sh, /release/serve.sh]
          env: [{ name: DATABASE_URL, value: 'postgres://postgres@shop-database/postgres?sslmode=disable' }]
          volumeMounts: [{ name: release, mountPath: /release }]
          # Like a server that finishes its requests, it goes on querying after it is told to stop.
          lifecycle: { preStop: { sleep: { seconds: 20 } } }
      volumes:
        - name: release
          configMap:
            name: shop-2
            items:
              - { key: serve.sh, path: serve.sh }
              - { key: 1.sql, path: pre/1_create.sql }
              - { key: 2.sql, path: pre/2_add_full_name.sql }
              - { key: 3.sql, path: post/3_drop_name.sql }
---
apiVersion: apps/v1
kind: Deployment
metadata: { name: shop-worker }
spec:
  selector:
    matchLabels: { app.kubernetes.io/name: shop, app.kubernetes.io/component: worker }
  template:
    metadata:
      labels: { app.kubernetes.io/name: shop, app.kubernetes.io/component: worker, app.kubernetes.io/version: '2' }
      annotations: { migrations.coderanger.net/required: 'true' }
    spec:
      terminationGracePeriodSeconds: 21
      containers:
        - name: worker
          image: postgres:17
          command: [sh, /release/serve.sh]
          env: [{ name: DATABASE_URL, value: 'postgres://postgres@shop-database/postgres?sslmode=disable' }]
          volumeMounts: [{ name: release, mountPath: /release }]
          lifecycle: { preStop: { sleep: { seconds: 20 } } }
      volumes: [{ name: release, configMap: { name: shop-2 } }]
