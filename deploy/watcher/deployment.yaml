apiVersion: apps/v1
kind: Deployment
metadata:
  name: schedaudit-watcher
spec:
  replicas: 1
  strategy:
    type: Recreate  # a cluster has one watcher, also during an upgrade
  selector:
    matchLabels:
      app.kubernetes.io/name: schedaudit
      app.kubernetes.io/component: watcher
  template:
    metadata:
      labels:
        app.kubernetes.io/name: schedaudit
        app.kubernetes.io/component: watcher
    spec:
      serviceAccountName: schedaudit
      # The Service's variables would begin with SCHEDAUDIT_, and be read as flags.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: schedaudit
          image: schedaudit:0.3.0
          command: [schedaudit]
          args: [watch, "--listen=0.0.0.0:9464"]
          envFrom:
            - configMapRef:
                name: schedaudit-watcher
            - secretRef:
                name: schedaudit-watcher
                optional: true
          ports:
            - name: metrics
              containerPort: 9464
          startupProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 24
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 20
            timeoutSeconds: 10
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 10
            timeoutSeconds: 5
          resources:
            requests: {cpu: 50m, memory: 192Mi}
            limits: {cpu: "1", memory: 512Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: tmp
          emptyDir:
            sizeLimit: 1Gi
