apiVersion: apps/v1
kind: Deployment
metadata:
  name: tallyfold
spec:
  replicas: 2
  strategy:
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
  template:
    spec:
      # The final flush takes at most flush.deadline (15 s) plus 5 s.
      terminationGracePeriodSeconds: 30
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile:
          type: RuntimeDefault
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: tallyfold
      containers:
        - name: tallyfold
          image: tallyfold:0.1.0
          args: [run]
          envFrom:
            - configMapRef:
                name: tallyfold-env
            # You create it, with DATABASE_URL and any other credential that the file names.
            - secretRef:
                name: tallyfold
          ports:
            - name: http
              containerPort: 9464
          # It stays green while Kafka or the database is down: a restart would not help.
          livenessProbe:
            httpGet:
              path: /healthz
              port: http
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet:
              path: /readyz
              port: http
            periodSeconds: 5
            timeoutSeconds: 3
          resources:
            requests:
              cpu: 250m
              memory: 768Mi
            limits:
              memory: 768Mi
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
          volumeMounts:
            - name: config
              mountPath: /etc/tallyfold
              readOnly: true
            # For `verify` and `rebuild` of tables that don't fit in memory.
            - name: spill
              mountPath: /tmp
      volumes:
        - name: spill
          emptyDir: {}
        - name: config
          configMap:
            name: tallyfold-config
