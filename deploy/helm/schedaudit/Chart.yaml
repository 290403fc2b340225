apiVersion: v2
name: schedaudit
description: A flight recorder and auditor for the Kubernetes scheduler
type: application
version: 0.3.0
appVersion: 0.3.0
