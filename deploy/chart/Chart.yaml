apiVersion: v2
name: podtender
description: Looks after Kubernetes pods from admission to exit
type: application
version: 0.2.0
appVersion: 0.2.0
kubeVersion: '>=1.29.0-0'
