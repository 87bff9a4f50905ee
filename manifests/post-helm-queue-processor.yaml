# Turns messages in the job queue into jobs. Skipped unless its image is given.
apiVersion: keda.sh/v1alpha1
kind: ScaledJob
metadata:
  name: sqs-queue-processor
  namespace: gco-system
spec:
  pollingInterval: {{QP_POLLING_INTERVAL}}
  maxReplicaCount: {{QP_MAX_CONCURRENT_JOBS}}
  successfulJobsHistoryLimit: {{QP_SUCCESSFUL_JOBS_HISTORY}}
  failedJobsHistoryLimit: {{QP_FAILED_JOBS_HISTORY}}
  triggers:
    - type: aws-sqs-queue
      metadata:
        queueURL: "{{JOB_QUEUE_URL}}"
        queueLength: "{{QP_MESSAGES_PER_JOB}}"
        awsRegion: "{{REGION}}"
      authenticationRef: {name: keda-operator-role}
  jobTargetRef:
    backoffLimit: 2
    # The queue's visibility timeout, after which the message goes to another pod.
    activeDeadlineSeconds: 300
    template:
      metadata:
        labels: {app: queue-processor}
      spec:
        serviceAccountName: gco-manifest-processor-sa
        priorityClassName: gco-platform-critical
        nodeSelector: {kubernetes.io/arch: amd64}
        securityContext: {runAsNonRoot: true, runAsUser: 1000, runAsGroup: 1000, seccompProfile: {type: RuntimeDefault}}
        restartPolicy: Never
        volumes: [{name: tmp, emptyDir: {}}]
        containers:
          - name: queue-processor
            image: "{{QUEUE_PROCESSOR_IMAGE}}"
            envFrom:
              - configMapRef: {name: gco-service-defaults}
              - configMapRef: {name: gco-service-policy, optional: true}
              - configMapRef: {name: gco-service-settings}
            resources:
              requests: {cpu: 100m, memory: 128Mi}
              limits: {memory: 256Mi}
            securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
            volumeMounts: [{name: tmp, mountPath: /tmp}]
---
apiVersion: keda.sh/v1alpha1
kind: TriggerAuthentication
metadata:
  name: keda-operator-role
  namespace: gco-system
spec:
  podIdentity: {provider: aws, identityOwner: keda}
