# A Job that reads its data through a FUSE sidecar, labelled as Fluid's webhook labels such a pod.
# The sidecar never exits by itself, so without podtender the pod stays at 1/2 and the Job never completes.
apiVersion: batch/v1
kind: Job
metadata:
  name: fuse-job
spec:
  backoffLimit: 0
  template:
    metadata:
      labels:
        fluid.io/managed-by: fluid
        done.sidecar.fluid.io/inject: 'true'
        serverless.fluid.io/inject: 'true'
    spec:
      restartPolicy: Never
      containers:
        - name: fluid-fuse-0
          image: debian:12-slim
          command:
            - sh
            - -ec
            - |
              command -v bindfs || { apt-get update && apt-get install -y --no-install-recommends bindfs; }
              mkdir -p /source "$FLUID_FUSE_MOUNTPOINT"
              echo 'read through FUSE' >/source/data.txt
              exec bindfs -f /source "$FLUID_FUSE_MOUNTPOINT"
          env:
            - { name: FLUID_FUSE_MOUNTPOINT, value: /dataset/fuse }
          securityContext:
            privileged: true
          volumeMounts:
            - { name: dataset, mountPath: /dataset, mountPropagation: Bidirectional }
        - name: app
          image: debian:12-slim
          command: [sh, -c, 'until cat /dataset/fuse/data.txt 2>/dev/null; do sleep 0.2; done']
          volumeMounts:
            - { name: dataset, mountPath: /dataset, mountPropagation: HostToContainer }
      volumes:
        - { name: dataset, emptyDir: {} }
