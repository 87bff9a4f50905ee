# The environment of GCO's services. The second ConfigMap overrides the first, and gco-service-policy.
# Skipped without {{PLATFORM_ENABLED}}.
apiVersion: v1
kind: ConfigMap
metadata:
  name: gco-service-defaults
  namespace: gco-system
data:
  PROJECT_NAME: "{{PROJECT_NAME}}"
  CLUSTER_NAME: "{{CLUSTER_NAME}}"
  REGION: "{{REGION}}"
  AWS_REGION: "{{REGION}}"
  AWS_DEFAULT_REGION: "{{REGION}}"
  GLOBAL_REGION: "{{GLOBAL_REGION}}"
  DYNAMODB_REGION: "{{GLOBAL_REGION}}"
  AUTH_SECRET_ARN: "{{AUTH_SECRET_ARN}}"
  JOB_QUEUE_URL: "{{JOB_QUEUE_URL}}"
  JOBS_TABLE_NAME: "{{PROJECT_NAME}}-jobs"
  TEMPLATES_TABLE_NAME: "{{PROJECT_NAME}}-job-templates"
  WEBHOOKS_TABLE_NAME: "{{PROJECT_NAME}}-webhooks"
  INFERENCE_ENDPOINTS_TABLE_NAME: "{{PROJECT_NAME}}-inference-endpoints"
  INFERENCE_NAMESPACE: gco-inference
  ALLOWED_NAMESPACES: gco-jobs
  ALLOWED_KINDS: Job,CronJob,Deployment,StatefulSet,DaemonSet,Service,ConfigMap,Pod
  MAX_CPU_PER_MANIFEST: "10"
  MAX_MEMORY_PER_MANIFEST: 32Gi
  MAX_GPU_PER_MANIFEST: "4"
  MAX_REQUEST_BODY_BYTES: "1048576"
  # With neither list, the queue processor would accept any image.
  TRUSTED_REGISTRIES: docker.io,gcr.io,quay.io,registry.k8s.io,k8s.gcr.io,public.ecr.aws,nvcr.io
  TRUSTED_DOCKERHUB_ORGS: nvidia,pytorch,rayproject,tensorflow,huggingface,amazon,bitnami,vllm,lmsysorg,gco
  REQUIRE_ACCELERATOR_TOLERATION: "true"
  BLOCK_PRIVILEGED: "true"
  BLOCK_PRIVILEGE_ESCALATION: "true"
  BLOCK_HOST_NETWORK: "true"
  BLOCK_HOST_PID: "true"
  BLOCK_HOST_IPC: "true"
  BLOCK_HOST_PATH: "true"
  BLOCK_ADDED_CAPABILITIES: "true"
  BLOCK_RUN_AS_ROOT: "false"
  CPU_THRESHOLD: "80"
  MEMORY_THRESHOLD: "80"
  GPU_THRESHOLD: "-1"
  PENDING_PODS_THRESHOLD: "10"
  PENDING_REQUESTED_CPU_VCPUS: "100"
  PENDING_REQUESTED_MEMORY_GB: "200"
  PENDING_REQUESTED_GPUS: "-1"
  CENTRAL_QUEUE_WORKER_ENABLED: "true"
  CENTRAL_QUEUE_POLL_INTERVAL_SECONDS: "10"
  CENTRAL_QUEUE_BATCH_SIZE: "5"
  CENTRAL_QUEUE_RECONCILE_LIMIT: "100"
  CENTRAL_QUEUE_LEASE_SECONDS: "300"
  CENTRAL_QUEUE_LEASE_RENEWAL_SECONDS: "60"
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: gco-service-settings
  namespace: gco-system
data:
  {{SERVICE_SETTINGS}}
