{{- define "schedaudit.pod" -}}
{{- $isRun := eq .Values.mode "run" -}}
{{- $name := include "schedaudit.workloadName" . -}}
metadata:
  labels: {{- include "schedaudit.labels" . | nindent 4 }}
  annotations:
    # Settings are read once, so a change to them must replace the pod.
    checksum/settings: {{ print (include "schedaudit.settings" .) (toJson .Values.settings) .Values.schedulerConfig | sha256sum }}
    kubectl.kubernetes.io/default-container: schedaudit
spec:
  serviceAccountName: {{ include "schedaudit.name" . }}
  # The Service's variables would begin with SCHEDAUDIT_, and be read as flags.
  enableServiceLinks: false
  securityContext:
    runAsNonRoot: true
    {{- with .Values.userId }}
    runAsUser: {{ int64 . }}
    runAsGroup: {{ int64 . }}
    fsGroup: {{ int64 . }}
    {{- end }}
    {{- if $isRun }}
    fsGroupChangePolicy: OnRootMismatch
    {{- end }}
    seccompProfile:
      type: RuntimeDefault
  {{- range $field, $value := pick .Values "nodeSelector" "tolerations" "affinity" "priorityClassName" }}
  {{- if $value }}
  {{ $field }}: {{ toJson $value }}
  {{- end }}
  {{- end }}
  {{- with .Values.image.pullSecrets }}
  imagePullSecrets: {{ toJson . }}
  {{- end }}
  containers:
    - name: schedaudit
      {{- include "schedaudit.containerBasics" . | nindent 6 }}
      {{- if $isRun }}
      args: [run, --output=json, "--listen=0.0.0.0:9464"]
      env:
        - {name: SCHEDAUDIT_STORE, value: /var/lib/schedaudit}
      {{- else }}
      args: [watch, "--listen=0.0.0.0:9464"]
      {{- end }}
      envFrom:
        - configMapRef:
            name: {{ $name }}
        {{- if .Values.settings }}
        - secretRef:
            name: {{ $name }}-settings
        {{- end }}
        - secretRef:
            name: {{ .Values.settingsSecret | default $name }}
            optional: {{ not .Values.settingsSecret }}
      ports:
        - name: metrics
          containerPort: 9464
      startupProbe:
        httpGet: {path: /healthz, port: metrics}
        periodSeconds: 5
        timeoutSeconds: 5
        failureThreshold: {{ $isRun | ternary 60 24 }}
      livenessProbe:
        httpGet: {path: /healthz, port: metrics}
        periodSeconds: 20
        timeoutSeconds: 10
        failureThreshold: 6
      readinessProbe:
        httpGet: {path: /readyz, port: metrics}
        periodSeconds: 10
        timeoutSeconds: 5
      resources: {{ toJson (get .Values .Values.mode).resources }}
      volumeMounts:
        {{- if $isRun }}
        - {name: store, mountPath: /var/lib/schedaudit}
        {{- end }}
        - {name: tmp, mountPath: /tmp}
        {{- if .Values.schedulerConfig }}
        - {name: scheduler-config, mountPath: /etc/schedaudit, readOnly: true}
        {{- end }}
        {{- range .Values.extraVolumeMounts }}
        - {{ toJson . }}
        {{- end }}
    {{- if and $isRun .Values.serve.enabled }}
    - name: serve
      {{- include "schedaudit.containerBasics" . | nindent 6 }}
      args:
        - serve
        - --listen=0.0.0.0:8642
        - --wait-for-store
        {{- range list "" (printf ".%s" .Release.Namespace) (printf ".%s.svc" .Release.Namespace) }}
        - --allow-host={{ $name }}-pages{{ . }}
        {{- end }}
        {{- with .Values.serve.externalUrl }}
        - {{ printf "--external-url=%s" . | quote }}
        {{- end }}
      env:
        - {name: SCHEDAUDIT_STORE, value: /var/lib/schedaudit}
        - name: SCHEDAUDIT_TOKEN
          valueFrom:
            secretKeyRef: {name: {{ include "schedaudit.tokenSecret" . }}, key: token}
      ports:
        - name: http
          containerPort: 8642
      readinessProbe:
        tcpSocket: {port: http}
      resources: {{ toJson .Values.serve.resources }}
      volumeMounts:
        - {name: store, mountPath: /var/lib/schedaudit}
        - {name: tmp, mountPath: /tmp}
    {{- end }}
  volumes:
    - name: tmp
      emptyDir:
        sizeLimit: 1Gi
    {{- if .Values.schedulerConfig }}
    - name: scheduler-config
      configMap:
        name: {{ $name }}-scheduler
    {{- end }}
    {{- range .Values.extraVolumes }}
    - {{ toJson . }}
    {{- end }}
{{- end }}
