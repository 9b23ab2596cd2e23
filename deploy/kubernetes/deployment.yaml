# Bridges in a Deployment of their own. Any of them serves any client, so routing need not be sticky.
# They need a NATS cluster at nats:4222, and a Secret whose jwt-secret your app also signs with:
#   kubectl create secret generic jetbridge \
#     --from-literal=api-key="$(openssl rand -hex 32)" --from-literal=jwt-secret="$(openssl rand -hex 32)"
apiVersion: v1
kind: ConfigMap
metadata: {name: jetbridge}
data:
  jetbridge.yaml: |
    base_path: /realtime
    public_url: https://app.example/realtime
    log: {format: json}
    nats: {url: "nats://nats:4222"}
    stream: {replicas: 3}
    topics:
      - {name: orders, reach: consented, state: true}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: jetbridge}
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {app: jetbridge}
  template:
    metadata:
      labels: {app: jetbridge}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app: jetbridge}
      containers:
        - name: jetbridge
          image: registry.example/jetbridge:1
          env:
            - name: JETBRIDGE_API_KEY
              valueFrom:
                secretKeyRef: {name: jetbridge, key: api-key}
            - name: JETBRIDGE_AUTH_JWT_SECRET
              valueFrom:
                secretKeyRef: {name: jetbridge, key: jwt-secret}
          ports: [{name: realtime, containerPort: 8080}]
          startupProbe:
            httpGet: {path: /realtime/healthz, port: realtime}
            periodSeconds: 1
            failureThreshold: 30
          # Liveness must not use /readyz, because restarting a bridge does not mend NATS.
          livenessProbe:
            httpGet: {path: /realtime/healthz, port: realtime}
          readinessProbe:
            httpGet: {path: /realtime/readyz, port: realtime}
            periodSeconds: 2
          resources:
            requests: {cpu: 100m, memory: 256Mi}
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts: [{name: settings, mountPath: /etc/jetbridge, readOnly: true}]
      volumes:
        - name: settings
          configMap: {name: jetbridge}
---
apiVersion: v1
kind: Service
metadata: {name: jetbridge}
spec:
  selector: {app: jetbridge}
  ports: [{name: realtime, port: 8080, targetPort: realtime}]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: jetbridge}
spec:
  maxUnavailable: 1
  # Otherwise an outage of NATS, which leaves every bridge unready, would block the draining of nodes.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app: jetbridge}
