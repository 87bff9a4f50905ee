# Writes OpenCost's figures to the report bucket. Skipped unless its image is given.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: gco-cost-monitor-sa
  namespace: gco-system
  annotations:
    eks.amazonaws.com/role-arn: "{{COST_MONITOR_ROLE_ARN}}"
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: cost-monitor
  namespace: gco-system
spec:
  replicas: 1
  selector:
    matchLabels: {app: cost-monitor}
  template:
    metadata:
      labels: {app: cost-monitor}
      # A change to either rolls the pods.
      annotations:
        gco.aws/deployment-timestamp: "{{DEPLOYMENT_TIMESTAMP}}"
        gco.aws/settings: "{{SERVICE_SETTINGS}}"
    spec:
      serviceAccountName: gco-cost-monitor-sa
      priorityClassName: gco-platform-critical
      nodeSelector: {kubernetes.io/arch: amd64}
      securityContext: {runAsNonRoot: true, runAsUser: 1000, runAsGroup: 1000, seccompProfile: {type: RuntimeDefault}}
      volumes: [{name: tmp, emptyDir: {}}]
      containers:
        - name: cost-monitor
          image: "{{COST_MONITOR_IMAGE}}"
          envFrom:
            - configMapRef: {name: gco-service-defaults}
            - configMapRef: {name: gco-service-policy, optional: true}
            - configMapRef: {name: gco-service-settings}
          env: [{name: COST_REPORT_BUCKET, value: "{{COST_REPORT_BUCKET}}"}]
          ports: [{name: http, containerPort: 8080}]
          startupProbe: {httpGet: {path: /healthz, port: http}, periodSeconds: 5, failureThreshold: 24}
          livenessProbe: {httpGet: {path: /healthz, port: http}, periodSeconds: 15, timeoutSeconds: 5}
          readinessProbe: {httpGet: {path: /readyz, port: http}, periodSeconds: 5, timeoutSeconds: 3}
          lifecycle: {preStop: {sleep: {seconds: 10}}}
          resources:
            requests: {cpu: 100m, memory: 256Mi}
            limits: {memory: 1Gi}
          securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
          volumeMounts: [{name: tmp, mountPath: /tmp}]
---
apiVersion: v1
kind: Service
metadata:
  name: cost-monitor
  namespace: gco-system
spec:
  selector: {app: cost-monitor}
  ports: [{name: http, port: 80, targetPort: http}]
