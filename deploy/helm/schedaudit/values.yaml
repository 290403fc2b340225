# `run` records and audits this cluster, with `serve` beside it. `watcher` only streams it into Kafka, for a fleet.
mode: run

# The cluster's name in the store. A watcher needs one that no other cluster has. For `run` it is `default` if empty.
cluster: ""

image:
  repository: schedaudit
  tag: ""  # by default the chart's appVersion
  pullPolicy: IfNotPresent
  pullSecrets: []

# Any flag, as its SCHEDAUDIT_* variable, such as SCHEDAUDIT_ALERTMANAGER: http://alertmanager:9093
# They are put in a Secret, since any of them may hold a password or a token.
settings: {}
# Your own Secret with more such variables, to keep SCHEDAUDIT_SLACK or SCHEDAUDIT_KAFKA_PASSWORD out of the values.
settingsSecret: ""
# The text of the cluster's KubeSchedulerConfiguration, as with --set-file.
schedulerConfig: ""
# Leases that may be watched beside the stock ones, where the scheduler's has another name.
extraLeases: []

run:
  retention: 30d,15GB  # it must fit the volume
  storage: 20Gi
  storageClass: ""
  resources:
    requests: {cpu: 100m, memory: 384Mi}
    limits: {cpu: "1", memory: 2Gi}

serve:
  enabled: true
  externalUrl: ""  # where people reach the pages; alerts then link to them
  tokenSecret: ""  # a Secret with the key `token`; by default one is made
  resources:
    requests: {cpu: 50m, memory: 256Mi}
    limits: {cpu: "1", memory: 2Gi}

watcher:
  kafka: ""  # HOST:PORT,...
  resources:
    requests: {cpu: 50m, memory: 192Mi}
    limits: {cpu: "1", memory: 512Mi}

# The first two need the Prometheus Operator, and the dashboard is a ConfigMap for Grafana's sidecar.
serviceMonitor: {enabled: false, labels: {}}
prometheusRule: {enabled: false, labels: {}}
dashboard: {enabled: false, labels: {grafana_dashboard: "1"}}

# The pod's runAsUser, runAsGroup and fsGroup. Set it to null on OpenShift, which assigns its own.
userId: 65532

nodeSelector: {}
tolerations: []
affinity: {}
priorityClassName: ""
# For files that settings name, such as Kafka's certificates.
extraVolumes: []
extraVolumeMounts: []
