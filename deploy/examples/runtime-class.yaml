# `podtender runtime-class podtender-example` shows its handler, and which nodes have that handler.
apiVersion: node.k8s.io/v1
kind: RuntimeClass
metadata:
  name: podtender-example
handler: runc
overhead:
  podFixed: { cpu: 10m, memory: 16Mi }
