apiVersion: v2
name: podtender
description: Looks after Kubernetes pods from admission to exit
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: '>=1.28.0-0'
