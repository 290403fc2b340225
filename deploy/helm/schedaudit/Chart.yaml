apiVersion: v2
name: schedaudit
description: A flight recorder and auditor for the Kubernetes scheduler
type: application
version: 0.1.0
appVersion: 0.1.0
