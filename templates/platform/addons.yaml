AWSTemplateFormatVersion: "2010-09-09"
Description: gco platform - the guard, teardown and convergence resources

Parameters:
  ProjectName: {Type: String}
  VpcCidr: {Type: String}
  Bundle: {Type: String}
  DeploymentTimestamp: {Type: String}
  WaitForConvergence: {Type: String}
  ExtraCharts: {Type: String}
  EnforceNetworkPolicies: {Type: String}
  EnableEfaDevicePlugin: {Type: String}
  EnableNeuronDevicePlugin: {Type: String}
  EnableVolcano: {Type: String}
  EnableKubeRay: {Type: String}
  EnableCertManager: {Type: String}
  EnableSlurm: {Type: String}
  EnableYuniKorn: {Type: String}
  EnableKueue: {Type: String}
  EnableObservability: {Type: String}
  PrometheusRetention: {Type: String}
  PrometheusStorage: {Type: String}
  GrafanaStorage: {Type: String}
  EnableAlertmanager: {Type: String}
  AlertmanagerStorage: {Type: String}
  QuotaCpu: {Type: String}
  QuotaMemory: {Type: String}
  QuotaGpu: {Type: String}
  QuotaPods: {Type: String}
  ContainerMaxCpu: {Type: String}
  ContainerMaxMemory: {Type: String}
  ContainerMaxGpu: {Type: String}
  HealthMonitorImage: {Type: String}
  ManifestProcessorImage: {Type: String}
  InferenceProxyImage: {Type: String}
  InferenceMonitorImage: {Type: String}
  QueueProcessorImage: {Type: String}
  CostMonitorImage: {Type: String}
  QueuePollSeconds: {Type: String}
  QueueMaxJobs: {Type: String}
  QueueMessagesPerJob: {Type: String}
  QueueSuccessHistory: {Type: String}
  QueueFailureHistory: {Type: String}
  ServiceSettings: {Type: String}
  ValidationTimeout: {Type: String, Default: "15m"}
  VpcEndpointCidrs: {Type: String, Default: ""}
  GrafanaPasswordSchedule: {Type: String, Default: "0 4 1 * *"}
  HealthCpuPercent: {Type: String, Default: "80"}
  HealthMemoryPercent: {Type: String, Default: "80"}
  HealthGpuPercent: {Type: String, Default: "-1"}
  HealthPendingPods: {Type: String, Default: "10"}
  HealthPendingCpus: {Type: String, Default: "100"}
  HealthPendingMemoryGb: {Type: String, Default: "200"}
  HealthPendingGpus: {Type: String, Default: "-1"}
  JobNamespaces: {Type: String, Default: "gco-jobs"}
  JobMaxCpu: {Type: String, Default: "10"}
  JobMaxMemory: {Type: String, Default: "32Gi"}
  JobMaxGpu: {Type: String, Default: "4"}
  MaxRequestBytes: {Type: String, Default: "1048576"}
  TrustedDockerHubOrgs: {Type: String, Default: "nvidia,pytorch,rayproject,tensorflow,huggingface,amazon,bitnami,vllm,lmsysorg,gco"}
  BlockPrivileged: {Type: String, Default: "true"}
  BlockPrivilegeEscalation: {Type: String, Default: "true"}
  BlockHostNetwork: {Type: String, Default: "true"}
  BlockHostPid: {Type: String, Default: "true"}
  BlockHostIpc: {Type: String, Default: "true"}
  BlockHostPath: {Type: String, Default: "true"}
  BlockAddedCapabilities: {Type: String, Default: "true"}
  BlockRunAsRoot: {Type: String, Default: "false"}
  TrustedRegistries: {Type: String, Default: "docker.io,gcr.io,quay.io,registry.k8s.io,k8s.gcr.io,public.ecr.aws,nvcr.io"}
  FsxCapacityGib: {Type: String}
  GuardServiceToken: {Type: String}
  TeardownServiceToken: {Type: String}
  AddonsServiceToken: {Type: String}
  ClusterName: {Type: String}
  VpcId: {Type: String}
  GlobalRegion: {Type: String}
  Tolerations: {Type: String}
  VolcanoRegistry: {Type: String}
  CertificateArn: {Type: String}
  EndpointGroupArn: {Type: String}
  SharedBucket: {Type: String}
  SharedBucketRegion: {Type: String}
  AuthSecretArn: {Type: String}
  LoadBalancerRoleArn: {Type: String}
  KedaRoleArn: {Type: String}
  JobRoleArn: {Type: String}
  HealthMonitorRoleArn: {Type: String}
  ManifestProcessorRoleArn: {Type: String}
  InferenceProxyRoleArn: {Type: String}
  CostMonitorRoleArn: {Type: String}
  CostMonitoring: {Type: String}
  CostReportBucket: {Type: String}
  JobQueueUrl: {Type: String}
  RegionalBucket: {Type: String}
  EfsFileSystemId: {Type: String}
  FsxFileSystemId: {Type: String}
  FsxDnsName: {Type: String}
  FsxMountName: {Type: String}
  ValkeyEndpoint: {Type: String}
  ValkeyPort: {Type: String}
  AuroraEndpoint: {Type: String}
  AuroraReaderEndpoint: {Type: String}
  AuroraPort: {Type: String}
  AuroraSecretArn: {Type: String}

Conditions:
  HasEfaDevicePlugin: !Equals [!Ref EnableEfaDevicePlugin, "true"]
  HasNeuronDevicePlugin: !Equals [!Ref EnableNeuronDevicePlugin, "true"]
  HasVolcano: !Equals [!Ref EnableVolcano, "true"]
  HasKubeRay: !Equals [!Ref EnableKubeRay, "true"]
  HasCertManager: !Equals [!Ref EnableCertManager, "true"]
  HasSlurm: !Equals [!Ref EnableSlurm, "true"]
  HasYuniKorn: !Equals [!Ref EnableYuniKorn, "true"]
  HasKueue: !Equals [!Ref EnableKueue, "true"]
  HasObservability: !Equals [!Ref EnableObservability, "true"]
  RotatesGrafanaPassword: !And [!Condition HasObservability, !Not [!Equals [!Ref GrafanaPasswordSchedule, ""]]]
  HasEndpointCidrs: !Not [!Equals [!Ref VpcEndpointCidrs, ""]]
  # China and GovCloud have no Shield Advanced, so the load balancer controller must not call it there.
  HasShield: !Equals [!Ref AWS::Partition, aws]
  MonitorsCost: !Equals [!Ref CostMonitoring, "true"]
  ReportsCost: !And [!Condition MonitorsCost, !Not [!Equals [!Ref CostReportBucket, ""]]]
  MirrorsVolcano: !Not [!Equals [!Ref VolcanoRegistry, ""]]
  HasCertificate: !Not [!Equals [!Ref CertificateArn, ""]]
  HasSharedBucket: !Not [!Equals [!Ref SharedBucket, ""]]
  HasFsx: !Not [!Equals [!Ref FsxFileSystemId, ""]]
  HasValkey: !Not [!Equals [!Ref ValkeyEndpoint, ""]]
  HasAurora: !Not [!Equals [!Ref AuroraEndpoint, ""]]
  HasHealthMonitor: !Not [!Equals [!Ref HealthMonitorImage, ""]]
  HasManifestProcessor: !Not [!Equals [!Ref ManifestProcessorImage, ""]]
  HasInferenceProxy: !Not [!Equals [!Ref InferenceProxyImage, ""]]
  HasInferenceMonitor: !Not [!Equals [!Ref InferenceMonitorImage, ""]]
  HasQueueProcessor: !Not [!Equals [!Ref QueueProcessorImage, ""]]
  HasCostMonitor: !Not [!Equals [!Ref CostMonitorImage, ""]]

# Created in this order and deleted in reverse, so that even a failed create is torn down.
Resources:
  GaDeregistration:
    Type: Custom::GaDeregistration
    Properties:
      ServiceToken: !Ref GuardServiceToken
      ProjectName: !Ref ProjectName
      Region: !Ref AWS::Region
      RegistryRegion: !Ref GlobalRegion
      EndpointGroupArn: !Ref EndpointGroupArn

  HelmTeardown:
    Type: Custom::HelmTeardown
    DependsOn: GaDeregistration
    Properties:
      ServiceToken: !Ref TeardownServiceToken
      ClusterName: !Ref ClusterName
      ProjectName: !Ref ProjectName
      Region: !Ref AWS::Region
      RegistryRegion: !Ref GlobalRegion
      EndpointGroupArn: !Ref EndpointGroupArn

  HelmInstallCharts:
    Type: Custom::HelmInstallCharts
    DependsOn: HelmTeardown
    Properties:
      ServiceToken: !Ref AddonsServiceToken
      ClusterName: !Ref ClusterName
      ProjectName: !Ref ProjectName
      Region: !Ref AWS::Region
      RegistryRegion: !Ref GlobalRegion
      EndpointGroupArn: !Ref EndpointGroupArn
      Bundle: !Ref Bundle
      DeploymentTimestamp: !Ref DeploymentTimestamp
      WaitForConvergence: !Ref WaitForConvergence
      ValidationTimeout: !Ref ValidationTimeout
      KedaOperatorRoleArn: !Ref KedaRoleArn
      EnabledCharts: !Join
        - ","
        - - aws-load-balancer-controller
          - keda
          - !If [HasEfaDevicePlugin, aws-efa-device-plugin, !Ref AWS::NoValue]
          - !If [HasNeuronDevicePlugin, aws-neuron-device-plugin, !Ref AWS::NoValue]
          - !If [HasVolcano, volcano, !Ref AWS::NoValue]
          - !If [HasKubeRay, kuberay-operator, !Ref AWS::NoValue]
          - !If [HasCertManager, cert-manager, !Ref AWS::NoValue]
          - !If [HasSlurm, "slinky-slurm-operator,slinky-slurm", !Ref AWS::NoValue]
          - !If [HasYuniKorn, yunikorn, !Ref AWS::NoValue]
          - !If [HasKueue, kueue, !Ref AWS::NoValue]
          - !If [HasObservability, kube-prometheus-stack, !Ref AWS::NoValue]
          - !If [MonitorsCost, opencost, !Ref AWS::NoValue]
      # Text, because in a map CloudFormation would turn the booleans into strings.
      Charts: !Sub
        - |
          aws-load-balancer-controller:
            values:
              clusterName: "${ClusterName}"
              region: "${AWS::Region}"
              vpcId: "${VpcId}"
              enableShield: ${Shield}
              serviceAccount:
                annotations: {eks.amazonaws.com/role-arn: "${LoadBalancerRoleArn}"}
          kube-prometheus-stack:
            values:
              grafana:
                persistence: {enabled: true, storageClassName: gco-observability-gp3, size: "${GrafanaStorage}"}
                # The volume attaches to one node at a time.
                deploymentStrategy: {type: Recreate}
              prometheus:
                prometheusSpec:
                  retention: "${PrometheusRetention}"
                  storageSpec:
                    volumeClaimTemplate:
                      spec:
                        storageClassName: gco-observability-gp3
                        accessModes: [ReadWriteOnce]
                        resources: {requests: {storage: "${PrometheusStorage}"}}
              alertmanager:
                enabled: ${EnableAlertmanager}
                alertmanagerSpec:
                  storage:
                    volumeClaimTemplate:
                      spec:
                        storageClassName: gco-observability-gp3
                        accessModes: [ReadWriteOnce]
                        resources: {requests: {storage: "${AlertmanagerStorage}"}}
              prometheus-node-exporter:
                tolerations: ${Tolerations}
          opencost:
            values:
              opencost: {exporter: {defaultClusterId: "${ClusterName}"}}
          ${Volcano}
          ${ExtraCharts}
        - Volcano: !If [MirrorsVolcano, !Sub 'volcano: {values: {basic: {image_registry: "${VolcanoRegistry}"}}}', ""]
          Shield: !If [HasShield, "true", "false"]
      # A placeholder that is left out gates its manifests off.
      ImageReplacements:
        PLATFORM_ENABLED: "true"
        PROJECT_NAME: !Ref ProjectName
        CLUSTER_NAME: !Ref ClusterName
        REGION: !Ref AWS::Region
        GLOBAL_REGION: !Ref GlobalRegion
        DEPLOYMENT_TIMESTAMP: !Ref DeploymentTimestamp
        VPC_CIDR: !Ref VpcCidr
        ENFORCE_NETWORK_POLICIES: !Ref EnforceNetworkPolicies
        AUTH_SECRET_ARN: !Ref AuthSecretArn
        SERVICE_SETTINGS: !Ref ServiceSettings
        SERVICE_ACCOUNT_ROLE_ARN: !Ref JobRoleArn
        HEALTH_MONITOR_ROLE_ARN: !Ref HealthMonitorRoleArn
        MANIFEST_PROCESSOR_ROLE_ARN: !Ref ManifestProcessorRoleArn
        INFERENCE_PROXY_ROLE_ARN: !Ref InferenceProxyRoleArn
        JOB_QUEUE_URL: !Ref JobQueueUrl
        EFS_FILE_SYSTEM_ID: !Ref EfsFileSystemId
        REGIONAL_SHARED_BUCKET: !Ref RegionalBucket
        QUOTA_MAX_CPU: !Ref QuotaCpu
        QUOTA_MAX_MEMORY: !Ref QuotaMemory
        QUOTA_MAX_GPU: !Ref QuotaGpu
        QUOTA_MAX_PODS: !Ref QuotaPods
        LIMIT_MAX_CPU: !Ref ContainerMaxCpu
        LIMIT_MAX_MEMORY: !Ref ContainerMaxMemory
        LIMIT_MAX_GPU: !Ref ContainerMaxGpu
        QP_POLLING_INTERVAL: !Ref QueuePollSeconds
        QP_MAX_CONCURRENT_JOBS: !Ref QueueMaxJobs
        QP_MESSAGES_PER_JOB: !Ref QueueMessagesPerJob
        QP_SUCCESSFUL_JOBS_HISTORY: !Ref QueueSuccessHistory
        QP_FAILED_JOBS_HISTORY: !Ref QueueFailureHistory
        CPU_THRESHOLD: !Ref HealthCpuPercent
        MEMORY_THRESHOLD: !Ref HealthMemoryPercent
        GPU_THRESHOLD: !Ref HealthGpuPercent
        PENDING_PODS_THRESHOLD: !Ref HealthPendingPods
        PENDING_REQUESTED_CPU_VCPUS: !Ref HealthPendingCpus
        PENDING_REQUESTED_MEMORY_GB: !Ref HealthPendingMemoryGb
        PENDING_REQUESTED_GPUS: !Ref HealthPendingGpus
        MP_ALLOWED_NAMESPACES: !Ref JobNamespaces
        MP_MAX_CPU_PER_MANIFEST: !Ref JobMaxCpu
        MP_MAX_MEMORY_PER_MANIFEST: !Ref JobMaxMemory
        MP_MAX_GPU_PER_MANIFEST: !Ref JobMaxGpu
        MP_TRUSTED_REGISTRIES: !Ref TrustedRegistries
        MP_TRUSTED_DOCKERHUB_ORGS: !Ref TrustedDockerHubOrgs
        MP_MAX_REQUEST_BODY_BYTES: !Ref MaxRequestBytes
        QP_BLOCK_PRIVILEGED: !Ref BlockPrivileged
        QP_BLOCK_PRIVILEGE_ESCALATION: !Ref BlockPrivilegeEscalation
        QP_BLOCK_HOST_NETWORK: !Ref BlockHostNetwork
        QP_BLOCK_HOST_PID: !Ref BlockHostPid
        QP_BLOCK_HOST_IPC: !Ref BlockHostIpc
        QP_BLOCK_HOST_PATH: !Ref BlockHostPath
        QP_BLOCK_ADDED_CAPABILITIES: !Ref BlockAddedCapabilities
        QP_BLOCK_RUN_AS_ROOT: !Ref BlockRunAsRoot
        # Goes into an annotation of the services' pods, so that a change to any of these rolls them.
        service-policy: !Sub >-
          ${HealthCpuPercent} ${HealthMemoryPercent} ${HealthGpuPercent} ${HealthPendingPods} ${HealthPendingCpus}
          ${HealthPendingMemoryGb} ${HealthPendingGpus} ${JobNamespaces} ${JobMaxCpu} ${JobMaxMemory} ${JobMaxGpu}
          ${TrustedRegistries} ${TrustedDockerHubOrgs} ${MaxRequestBytes} ${BlockPrivileged}
          ${BlockPrivilegeEscalation} ${BlockHostNetwork} ${BlockHostPid} ${BlockHostIpc} ${BlockHostPath}
          ${BlockAddedCapabilities} ${BlockRunAsRoot}
        VPC_ENDPOINT_CIDR_BLOCKS: !Sub
          - '- ipBlock: {cidr: "${Ranges}"}'
          - Ranges: !Join ["\"}\n- ipBlock: {cidr: \"", !Split [",", !If [HasEndpointCidrs, !Ref VpcEndpointCidrs, !Ref VpcCidr]]]
        PARTITION: !Ref AWS::Partition
        GATEWAY_NAME: gco-gateway
        BACKEND_TLS_CERTIFICATE_ARN: !If [HasCertificate, !Ref CertificateArn, !Ref AWS::NoValue]
        KUEUE_ENABLED: !If [HasKueue, "true", !Ref AWS::NoValue]
        CLUSTER_OBSERVABILITY_ENABLED: !If [HasObservability, "true", !Ref AWS::NoValue]
        GRAFANA_ADMIN_PASSWORD_ROTATION_SCHEDULE: !If [RotatesGrafanaPassword, !Ref GrafanaPasswordSchedule, !Ref AWS::NoValue]
        JOB_EGRESS_ENABLED: !If [HasEndpointCidrs, "true", !Ref AWS::NoValue]
        COST_MONITORING_ENABLED: !If [MonitorsCost, "true", !Ref AWS::NoValue]
        COST_MONITOR_ROLE_ARN: !If [ReportsCost, !Ref CostMonitorRoleArn, !Ref AWS::NoValue]
        COST_REPORT_BUCKET: !If [ReportsCost, !Ref CostReportBucket, !Ref AWS::NoValue]
        CLUSTER_SHARED_BUCKET: !If [HasSharedBucket, !Ref SharedBucket, !Ref AWS::NoValue]
        CLUSTER_SHARED_BUCKET_REGION: !If [HasSharedBucket, !Ref SharedBucketRegion, !Ref AWS::NoValue]
        FSX_FILE_SYSTEM_ID: !If [HasFsx, !Ref FsxFileSystemId, !Ref AWS::NoValue]
        FSX_DNS_NAME: !If [HasFsx, !Ref FsxDnsName, !Ref AWS::NoValue]
        FSX_MOUNT_NAME: !If [HasFsx, !Ref FsxMountName, !Ref AWS::NoValue]
        FSX_CAPACITY_GIB: !If [HasFsx, !Ref FsxCapacityGib, !Ref AWS::NoValue]
        VALKEY_ENDPOINT: !If [HasValkey, !Ref ValkeyEndpoint, !Ref AWS::NoValue]
        VALKEY_PORT: !If [HasValkey, !Ref ValkeyPort, !Ref AWS::NoValue]
        AURORA_PGVECTOR_ENDPOINT: !If [HasAurora, !Ref AuroraEndpoint, !Ref AWS::NoValue]
        AURORA_PGVECTOR_READER_ENDPOINT: !If [HasAurora, !Ref AuroraReaderEndpoint, !Ref AWS::NoValue]
        AURORA_PGVECTOR_PORT: !If [HasAurora, !Ref AuroraPort, !Ref AWS::NoValue]
        AURORA_PGVECTOR_SECRET_ARN: !If [HasAurora, !Ref AuroraSecretArn, !Ref AWS::NoValue]
        HEALTH_MONITOR_IMAGE: !If [HasHealthMonitor, !Ref HealthMonitorImage, !Ref AWS::NoValue]
        MANIFEST_PROCESSOR_IMAGE: !If [HasManifestProcessor, !Ref ManifestProcessorImage, !Ref AWS::NoValue]
        INFERENCE_PROXY_IMAGE: !If [HasInferenceProxy, !Ref InferenceProxyImage, !Ref AWS::NoValue]
        INFERENCE_MONITOR_IMAGE: !If [HasInferenceMonitor, !Ref InferenceMonitorImage, !Ref AWS::NoValue]
        QUEUE_PROCESSOR_IMAGE: !If [HasQueueProcessor, !Ref QueueProcessorImage, !Ref AWS::NoValue]
        COST_MONITOR_IMAGE: !If [HasCostMonitor, !Ref CostMonitorImage, !Ref AWS::NoValue]
        # The rest are used only by GCO's own manifests, in a Bundle.
        DYNAMODB_REGION: !Ref GlobalRegion
        JOBS_TABLE_NAME: !Sub "${ProjectName}-jobs"
        TEMPLATES_TABLE_NAME: !Sub "${ProjectName}-job-templates"
        WEBHOOKS_TABLE_NAME: !Sub "${ProjectName}-webhooks"
        CLUSTER_SHARED_BUCKET_ARN: !If [HasSharedBucket, !Sub "arn:${AWS::Partition}:s3:::${SharedBucket}", !Ref AWS::NoValue]
        QP_ALLOWED_NAMESPACES: !Ref JobNamespaces
        QP_MAX_CPU_PER_MANIFEST: !Ref JobMaxCpu
        QP_MAX_MEMORY_PER_MANIFEST: !Ref JobMaxMemory
        QP_MAX_GPU_PER_MANIFEST: !Ref JobMaxGpu
        QP_TRUSTED_REGISTRIES: !Ref TrustedRegistries
        QP_TRUSTED_DOCKERHUB_ORGS: !Ref TrustedDockerHubOrgs

Outputs:
  ExecutionArn: {Value: !GetAtt HelmInstallCharts.ExecutionArn}
