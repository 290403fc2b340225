{{- $isRun := eq .Values.mode "run" }}
apiVersion: apps/v1
kind: {{ $isRun | ternary "StatefulSet" "Deployment" }}
metadata:
  name: {{ include "schedaudit.workloadName" . }}
  labels: {{- include "schedaudit.labels" . | nindent 4 }}
spec:
  replicas: 1  # a cluster has one writer and one watcher, also during an upgrade
  selector:
    matchLabels: {{- include "schedaudit.labels" . | nindent 6 }}
  template: {{- include "schedaudit.pod" . | nindent 4 }}
  {{- if $isRun }}
  serviceName: {{ include "schedaudit.workloadName" . }}
  volumeClaimTemplates:
    - metadata:
        name: store
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.run.storageClass }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests:
            storage: {{ .Values.run.storage }}
  {{- else }}
  strategy:
    type: Recreate
  {{- end }}
