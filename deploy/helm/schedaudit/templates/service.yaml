apiVersion: v1
kind: Service
metadata:
  name: {{ include "schedaudit.workloadName" . }}
  labels: {{- include "schedaudit.labels" . | nindent 4 }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true  # its metrics matter most while it is blind
  selector: {{- include "schedaudit.labels" . | nindent 4 }}
  ports:
    - {name: metrics, port: 9464, targetPort: metrics}
