# Release 1 of a shop: PostgreSQL, three web pods, and a worker in another image. They query without pause, and count how
# it went. `podtender example shop-v2` then renames a column under them. See docs/guides/migrations.md.
apiVersion: migrations.coderanger.net/v1beta1
kind: Migrator
metadata: { name: shop }
spec:
  selector:
    matchLabels: { app.kubernetes.io/name: shop }
  templateSelector:
    matchLabels: { app.kubernetes.io/component: web }
  releaseLabel: app.kubernetes.io/version
  forRelease: '1'
  command: [dbmate, --wait, --no-dump-schema, -d, /release/pre, up]
---
# Stands in for what a real release has in its images.
apiVersion: v1
kind: ConfigMap
metadata: { name: shop-1 }
data:
  serve.sh: |
    while sleep 0.1; do
      echo "insert into customers (name) values ('Ada');"
      echo "insert into queries values ('1', :ERROR);"
    done | psql -q "$DATABASE_URL"
  1.sql: |
    -- migrate:up
    create table customers (id serial primary key, name text not null);
    create table queries (release text, failed boolean);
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
      labels: { app.kubernetes.io/name: shop, app.kubernetes.io/component: web, app.kubernetes.io/version: '1' }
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
            name: shop-1
            items: [{ key: serve.sh, path: serve.sh }, { key: 1.sql, path: pre/1_create.sql }]
---
apiVersion: apps/v1
kind: Deployment
metadata: { name: shop-worker }
spec:
  selector:
    matchLabels: { app.kubernetes.io/name: shop, app.kubernetes.io/component: worker }
  template:
    metadata:
      labels: { app.kubernetes.io/name: shop, app.kubernetes.io/component: worker, app.kubernetes.io/version: '1' }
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
      volumes: [{ name: release, configMap: { name: shop-1 } }]
---
# For the example only: it has no password, and its data goes with its pod.
apiVersion: apps/v1
kind: Deployment
metadata: { name: shop-database }
spec:
  selector:
    matchLabels: { app.kubernetes.io/name: shop-database }
  template:
    metadata:
      labels: { app.kubernetes.io/name: shop-database }
    spec:
      terminationGracePeriodSeconds: 1
      securityContext: { runAsUser: 999 }
      containers:
        - name: postgres
          image: postgres:17
          command:
            - sh
            - -ec
            - |
              test -d /data/db || initdb --no-sync -D /data/db -U postgres -A trust
              echo 'host all all all trust' >>/data/db/pg_hba.conf
              exec postgres -D /data/db -h '*' -k '' -F
          env: [{ name: PGHOST, value: 127.0.0.1 }, { name: PGUSER, value: postgres }]
          readinessProbe: { exec: { command: [psql, -c, 'select 1'] }, periodSeconds: 2, timeoutSeconds: 10 }
          volumeMounts: [{ name: data, mountPath: /data }]
      volumes: [{ name: data, emptyDir: {} }]
---
apiVersion: v1
kind: Service
metadata: { name: shop-database }
spec:
  selector: { app.kubernetes.io/name: shop-database }
  ports: [{ port: 5432 }]
