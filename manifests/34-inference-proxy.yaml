# Passes requests on to the inference endpoints. Skipped unless its image is given.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: inference-proxy
  namespace: gco-system
spec:
  replicas: 3
  selector:
    matchLabels: {app: inference-proxy}
  template:
    metadata:
      labels: {app: inference-proxy}
      # A change to any rolls the pods. Being in lower case, the last may be left unsupplied.
      annotations:
        gco.aws/deployment-timestamp: "{{DEPLOYMENT_TIMESTAMP}}"
        gco.aws/settings: "{{SERVICE_SETTINGS}}"
        gco.aws/policy: "{{service-policy}}"
    spec:
      serviceAccountName: gco-inference-proxy-sa
      priorityClassName: gco-platform-critical
      nodeSelector: {kubernetes.io/arch: amd64}
      securityContext: {runAsNonRoot: true, runAsUser: 1000, runAsGroup: 1000, seccompProfile: {type: RuntimeDefault}}
      terminationGracePeriodSeconds: 930
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: topology.kubernetes.io/zone
          whenUnsatisfiable: ScheduleAnyway
          labelSelector: {matchLabels: {app: inference-proxy}}
      volumes: [{name: tmp, emptyDir: {}}]
      containers:
        - name: inference-proxy
          image: "{{INFERENCE_PROXY_IMAGE}}"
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
            requests: {cpu: 250m, memory: 256Mi}
            limits: {memory: 1Gi}
          securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
          volumeMounts: [{name: tmp, mountPath: /tmp}]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: inference-proxy
  namespace: gco-system
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: inference-proxy}
---
apiVersion: v1
kind: Service
metadata:
  name: inference-proxy
  namespace: gco-system
spec:
  selector: {app: inference-proxy}
  ports: [{name: http, port: 80, targetPort: http}]
