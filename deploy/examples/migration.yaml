# Each new image of `web` waits until one Job has run its migration. See docs/guides/migrations.md.
apiVersion: migrations.coderanger.net/v1beta1
kind: Migrator
metadata:
  name: db
  annotations:
    podtender.io/job-deadline: 30m
    podtender.io/job-backoff-limit: '1'
spec:
  selector:
    matchLabels: { app: web }
  command: [sh, -c, 'echo migrating; sleep 4']
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
spec:
  replicas: 2
  selector:
    matchLabels: { app: web }
  template:
    metadata:
      labels: { app: web }
      annotations:
        # Helm and Argo CD apply the Deployment first. With this, its pods are refused until the Migrator is there.
        migrations.coderanger.net/required: 'true'
        # Only for this example, whose image never changes: a new value counts as a new release.
        podtender.io/release-id: '1'
    spec:
      terminationGracePeriodSeconds: 1
      containers:
        - name: web
          image: debian:12-slim
          command: [sleep, '86400']
