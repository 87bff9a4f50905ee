# Reports the cluster's health to the accelerator. Skipped unless its image is given.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: health-monitor
  namespace: gco-system
spec:
  replicas: 2
  selector:
    matchLabels: {app: health-monitor}
  template:
    metadata:
      labels: {app: health-monitor}
      # A change to any rolls the pods. Being in lower case, the last may be left unsupplied.
      annotations:
        gco.aws/deployment-timestamp: "{{DEPLOYMENT_TIMESTAMP}}"
        gco.aws/settings: "{{SERVICE_SETTINGS}}"
        gco.aws/policy: "{{service-policy}}"
    spec:
      serviceAccountName: gco-health-monitor-sa
      priorityClassName: gco-platform-critical
      nodeSelector: {kubernetes.io/arch: amd64}
      securityContext: {runAsNonRoot: true, runAsUser: 1000, runAsGroup: 1000, seccompProfile: {type: RuntimeDefault}}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: topology.kubernetes.io/zone
          whenUnsatisfiable: ScheduleAnyway
          labelSelector: {matchLabels: {app: health-monitor}}
      volumes: [{name: tmp, emptyDir: {}}]
      containers:
        - name: health-monitor
          image: "{{HEALTH_MONITOR_IMAGE}}"
          envFrom:
            - configMapRef: {name: gco-service-defaults}
            - configMapRef: {name: gco-service-policy, optional: true}
            - configMapRef: {name: gco-service-settings}
          ports: [{name: http, containerPort: 8080}]
          startupProbe: {httpGet: {path: /healthz, port: http}, periodSeconds: 5, failureThreshold: 24}
          livenessProbe: {httpGet: {path: /healthz, port: http}, periodSeconds: 15, timeoutSeconds: 5}
          readinessProbe: {httpGet: {path: /readyz, port: http}, periodSeconds: 5, timeoutSeconds: 3}
          lifecycle: {preStop: {sleep: {seconds: 10}}}
          resources:
            requests: {cpu: 100m, memory: 128Mi}
            limits: {memory: 512Mi}
          securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
          volumeMounts: [{name: tmp, mountPath: /tmp}]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: health-monitor
  namespace: gco-system
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: health-monitor}
---
apiVersion: v1
kind: Service
metadata:
  name: health-monitor
  namespace: gco-system
spec:
  selector: {app: health-monitor}
  ports: [{name: http, port: 80, targetPort: http}]
