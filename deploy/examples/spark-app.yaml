# Two pods that only sleep, labelled as Spark labels a driver and an executor. `podtender apps` shows one application.
apiVersion: v1
kind: Pod
metadata:
  name: etl-driver
  labels: { spark-app-selector: etl, spark-role: driver, queue: root.etl }
spec:
  restartPolicy: Never
  terminationGracePeriodSeconds: 1
  containers:
    - {
        name: spark,
        image: debian:12-slim,
        command: [sleep, '3600'],
        resources: { requests: { cpu: 50m, memory: 32Mi } },
      }
---
apiVersion: v1
kind: Pod
metadata:
  name: etl-executor-1
  labels: { spark-app-selector: etl, spark-role: executor }
spec:
  restartPolicy: Never
  terminationGracePeriodSeconds: 1
  containers:
    - {
        name: spark,
        image: debian:12-slim,
        command: [sleep, '3600'],
        resources: { requests: { cpu: 100m, memory: 64Mi } },
      }
