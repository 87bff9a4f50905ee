# Keeps the inference endpoints as their table says. Skipped unless its image is given.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: inference-monitor
  namespace: gco-system
spec:
  replicas: 2
  selector:
    matchLabels: {app: inference-monitor}
  template:
    metadata:
      labels: {app: inference-monitor}
      # A change to either rolls the pods.
      annotations:
        gco.aws/deployment-timestamp: "{{DEPLOYMENT_TIMESTAMP}}"
        gco.aws/settings: "{{SERVICE_SETTINGS}}"
    spec:
      serviceAccountName: gco-inference-monitor-sa
      priorityClassName: gco-platform-critical
      nodeSelector: {kubernetes.io/arch: amd64}
      securityContext: {runAsNonRoot: true, runAsUser: 1000, runAsGroup: 1000, seccompProfile: {type: RuntimeDefault}}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: topology.kubernetes.io/zone
          whenUnsatisfiable: ScheduleAnyway
          labelSelector: {matchLabels: {app: inference-monitor}}
      volumes: [{name: tmp, emptyDir: {}}]
      containers:
        - name: inference-monitor
          image: "{{INFERENCE_MONITOR_IMAGE}}"
          envFrom:
            - configMapRef: {name: gco-service-defaults}
            - configMapRef: {name: gco-service-policy, optional: true}
            - configMapRef: {name: gco-service-settings}
          resources:
            requests: {cpu: 100m, memory: 128Mi}
            limits: {memory: 512Mi}
          securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
          volumeMounts: [{name: tmp, mountPath: /tmp}]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: inference-monitor
  namespace: gco-system
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: inference-monitor}
