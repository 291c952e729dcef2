apiVersion: v2
name: weir
description: Keeps stream-processing jobs alive and the right size
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.25.0-0"
