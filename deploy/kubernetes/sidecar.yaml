# The bridge beside your app, so that auth.callback stays on the pod's loopback. Route /realtime
# to the Service's realtime port. It needs a NATS cluster at nats:4222, and a Secret:
#   kubectl create secret generic jetbridge --from-literal=api-key="$(openssl rand -hex 32)"
apiVersion: v1
kind: ConfigMap
metadata: {name: shop-jetbridge}
data:
  jetbridge.yaml: |
    base_path: /realtime
    public_url: https://app.example/realtime
    log: {format: json}
    nats: {url: "nats://nats:4222"}
    stream: {name: SHOP, subject_prefix: shop, replicas: 3}
    auth:
      callback: {url: "http://127.0.0.1:3000/realtime/auth"}
    topics:
      - {name: orders, reach: consented, state: true}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: shop}
spec:
  replicas: 2
  selector:
    matchLabels: {app: shop}
  template:
    metadata:
      labels: {app: shop}
    spec:
      containers:
        - name: app
          image: registry.example/shop:1
          ports: [{name: http, containerPort: 3000}]
        - name: jetbridge
          image: registry.example/jetbridge:1
          env:
            - name: JETBRIDGE_API_KEY
              valueFrom:
                secretKeyRef: {name: jetbridge, key: api-key}
          ports: [{name: realtime, containerPort: 8080}]
          # There is no readiness probe: it would take the app out of service whenever NATS is down.
          # A bridge that is not ready tells its clients to retry.
          startupProbe:
            httpGet: {path: /realtime/healthz, port: realtime}
            periodSeconds: 1
            failureThreshold: 30
          livenessProbe:
            httpGet: {path: /realtime/healthz, port: realtime}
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
          configMap: {name: shop-jetbridge}
---
apiVersion: v1
kind: Service
metadata: {name: shop}
spec:
  selector: {app: shop}
  ports:
    - {name: http, port: 3000, targetPort: http}
    - {name: realtime, port: 8080, targetPort: realtime}
