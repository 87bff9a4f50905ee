# The API that takes job manifests. Skipped unless its image is given.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: manifest-processor
  namespace: gco-system
spec:
  replicas: 3
  selector:
    matchLabels: {app: manifest-processor}
  template:
    metadata:
      labels: {app: manifest-processor}
      # A change to any rolls the pods. Being in lower case, the last may be left unsupplied.
      annotations:
        gco.aws/deployment-timestamp: "{{DEPLOYMENT_TIMESTAMP}}"
        gco.aws/settings: "{{SERVICE_SETTINGS}}"
        gco.aws/policy: "{{service-policy}}"
    spec:
      serviceAccountName: gco-manifest-processor-sa
      priorityClassName: gco-platform-critical
      nodeSelector: {kubernetes.io/arch: amd64}
      securityContext: {runAsNonRoot: true, runAsUser: 1000, runAsGroup: 1000, seccompProfile: {type: RuntimeDefault}}
      terminationGracePeriodSeconds: 60
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: topology.kubernetes.io/zone
          whenUnsatisfiable: ScheduleAnyway
          labelSelector: {matchLabels: {app: manifest-processor}}
      volumes: [{name: tmp, emptyDir: {}}]
      containers:
        - name: manifest-processor
          image: "{{MANIFEST_PROCESSOR_IMAGE}}"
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
            requests: {cpu: 500m, memory: 1Gi}
            limits: {memory: 2Gi}
          securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
          volumeMounts: [{name: tmp, mountPath: /tmp}]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: manifest-processor
  namespace: gco-system
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: manifest-processor}
---
apiVersion: v1
kind: Service
metadata:
  name: manifest-processor
  namespace: gco-system
spec:
  selector: {app: manifest-processor}
  ports: [{name: http, port: 80, targetPort: http}]
