apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: schedaudit
spec:
  replicas: 1  # a cluster's history has one writer
  serviceName: schedaudit
  selector:
    matchLabels:
      app.kubernetes.io/name: schedaudit
      app.kubernetes.io/component: run
  template:
    metadata:
      labels:
        app.kubernetes.io/name: schedaudit
        app.kubernetes.io/component: run
    spec:
      serviceAccountName: schedaudit
      # The Service's variables would begin with SCHEDAUDIT_, and be read as flags.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: schedaudit
          image: schedaudit:0.3.0
          command: [schedaudit]
          args: [run, --output=json, "--listen=0.0.0.0:9464"]
          env:
            - {name: SCHEDAUDIT_STORE, value: /var/lib/schedaudit}
          envFrom:
            - configMapRef:
                name: schedaudit
            - secretRef:
                name: schedaudit
                optional: true
          ports:
            - name: metrics
              containerPort: 9464
          startupProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 60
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
            requests: {cpu: 100m, memory: 384Mi}
            limits: {cpu: "1", memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: store, mountPath: /var/lib/schedaudit}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: tmp
          emptyDir:
            sizeLimit: 1Gi
  volumeClaimTemplates:
    - metadata:
        name: store
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests:
            storage: 20Gi
