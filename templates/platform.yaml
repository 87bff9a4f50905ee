AWSTemplateFormatVersion: "2010-09-09"
Description: gco platform - one region with its network, cluster, roles, data and add-ons

Metadata:
  cfn-lint:
    config:
      ignore_checks: [W3002] # `sam deploy` uploads the nested templates.

Parameters:
  # docs/platform.md describes each of these.
  ProjectName:
    Type: String
    Default: gco
    MaxLength: 19 # What the regional bucket's name leaves, with the longest region name.
    AllowedPattern: "(?!aws|ssm)[a-z][a-z0-9]*(-[a-z0-9]+)*"
    ConstraintDescription: must be at most 19 lower-case letters, digits and single hyphens, not starting with aws or ssm
  ZoneIds:
    Type: String
    Description: Two to six zone ids, such as use1-az1,use1-az2,use1-az4. They cannot change afterwards.
    # Two that EKS accepts; none twice; two to six in all.
    AllowedPattern: '(?=(?:.*\b(?!use1-az3|usw1-az2|cac1-az3)\w+-az\d){2})(?!.*\b(\w+-az\d+)\b.*\b\1\b)\w+-az\d+(?:,\w+-az\d+){1,5}'
    ConstraintDescription: must be two to six different zone ids, of which two are not use1-az3, usw1-az2 or cac1-az3
  VpcCidr: {Type: String, Default: 10.0.0.0/16, AllowedPattern: '(\d{1,3}\.){3}\d{1,3}/(1[6-9]|2[0-4])'}
  SubnetHostBits: {Type: Number, Default: 8, MinValue: 4, MaxValue: 12}
  EnableVpcEndpoints: {Type: String, Default: "true", AllowedValues: ["true", "false"]}
  VpcEndpointCidrs:
    Type: String
    Default: ""
    AllowedPattern: '((\d{1,3}\.){3}\d{1,3}/\d{1,2}(,(\d{1,3}\.){3}\d{1,3}/\d{1,2})*)?'
    ConstraintDescription: must be IPv4 ranges with commas between them, such as 10.0.0.0/16,10.8.0.0/16

  KubernetesVersion: {Type: String, Default: "1.36", AllowedPattern: '1\.\d+'}
  EndpointAccess: {Type: String, Default: PRIVATE, AllowedValues: [PRIVATE, PUBLIC_AND_PRIVATE]}
  PublicAccessCidrs: {Type: String, Default: 0.0.0.0/0}
  AdminRoleArn: {Type: String, Default: ""}
  EnableMcpRole: {Type: String, Default: "true", AllowedValues: ["true", "false"]}
  EnforceNetworkPolicies: {Type: String, Default: "true", AllowedValues: ["true", "false"]}
  PodIdentityVersion: {Type: String, Default: "", AllowedPattern: '(v[0-9.]+-eksbuild\.\d+)?'}
  MetricsServerVersion: {Type: String, Default: "", AllowedPattern: '(v[0-9.]+-eksbuild\.\d+)?'}
  EfsDriverVersion: {Type: String, Default: "", AllowedPattern: '(v[0-9.]+-eksbuild\.\d+)?'}
  CloudWatchVersion: {Type: String, Default: "", AllowedPattern: '(v[0-9.]+-eksbuild\.\d+)?'}
  FsxDriverVersion: {Type: String, Default: "", AllowedPattern: '(v[0-9.]+-eksbuild\.\d+)?'}

  GlobalRegion: {Type: String, Default: "", AllowedPattern: "([a-z]+(-[a-z0-9]+)+)?"}
  MonitoringRegion: {Type: String, Default: "", AllowedPattern: "([a-z]+(-[a-z0-9]+)+)?"}
  CertificateArn: {Type: String, Default: "", AllowedPattern: "(ssm|arn:[a-z-]+:acm:.+)?"}
  EndpointGroupArn: {Type: String, Default: "", AllowedPattern: "(ssm|arn:[a-z-]+:globalaccelerator:.+)?"}
  SharedBucket: {Type: String, Default: "", AllowedPattern: "[a-z0-9.-]*"}
  AuthSecretArn: {Type: String, Default: "", AllowedPattern: "(arn:[a-z-]+:secretsmanager:.+)?"}

  AccessLogRetentionDays: {Type: Number, Default: 90, MinValue: 1}
  EmptyBucketsOnDelete: {Type: String, Default: "true", AllowedValues: ["true", "false"]}
  EnableFsx: {Type: String, Default: "false", AllowedValues: ["true", "false"]}
  FsxDeploymentType: {Type: String, Default: SCRATCH_2, AllowedValues: [SCRATCH_1, SCRATCH_2, PERSISTENT_1, PERSISTENT_2]}
  FsxCapacityGib: {Type: Number, Default: 1200, MinValue: 1200}
  FsxThroughput: {Type: Number, Default: 200, MinValue: 12}
  FsxCompression: {Type: String, Default: LZ4, AllowedValues: [LZ4, NONE]}
  FsxVersion: {Type: String, Default: "2.15"}
  FsxImportPath: {Type: String, Default: ""}
  FsxExportPath: {Type: String, Default: ""}
  FsxAutoImportPolicy: {Type: String, Default: NEW_CHANGED_DELETED, AllowedValues: [NONE, NEW, NEW_CHANGED, NEW_CHANGED_DELETED]}
  EnableValkey: {Type: String, Default: "false", AllowedValues: ["true", "false"]}
  ValkeyMaxStorageGb: {Type: Number, Default: 5, MinValue: 1}
  ValkeyMaxEcpu: {Type: Number, Default: 5000, MinValue: 1000}
  ValkeySnapshotDays: {Type: Number, Default: 1, MinValue: 0}
  EnableAurora: {Type: String, Default: "false", AllowedValues: ["true", "false"]}
  AuroraVersion: {Type: String, Default: "17.11"}
  AuroraMinAcu: {Type: Number, Default: 0, MinValue: 0}
  AuroraMaxAcu: {Type: Number, Default: 16, MinValue: 1}
  AuroraBackupDays: {Type: Number, Default: 7, MinValue: 1}
  AuroraDeletionProtection: {Type: String, Default: "false", AllowedValues: ["true", "false"]}

  EnableEfaDevicePlugin: {Type: String, Default: "true", AllowedValues: ["true", "false"]}
  EnableNeuronDevicePlugin: {Type: String, Default: "true", AllowedValues: ["true", "false"]}
  EnableVolcano: {Type: String, Default: "true", AllowedValues: ["true", "false"]}
  EnableKubeRay: {Type: String, Default: "true", AllowedValues: ["true", "false"]}
  EnableCertManager: {Type: String, Default: "true", AllowedValues: ["true", "false"]}
  EnableSlurm: {Type: String, Default: "true", AllowedValues: ["true", "false"]}
  EnableYuniKorn: {Type: String, Default: "true", AllowedValues: ["true", "false"]}
  EnableKueue: {Type: String, Default: "true", AllowedValues: ["true", "false"]}
  EnableObservability: {Type: String, Default: "true", AllowedValues: ["true", "false"]}
  EnableCostMonitoring: {Type: String, Default: "true", AllowedValues: ["true", "false"]}
  EnableAlertmanager: {Type: String, Default: "true", AllowedValues: ["true", "false"]}
  PrometheusRetention: {Type: String, Default: 15d, AllowedPattern: "([0-9]+[ywdhms])+"}
  PrometheusStorage: {Type: String, Default: "50Gi", AllowedPattern: "[0-9.]+(m|[KMGT]i?)?"}
  GrafanaStorage: {Type: String, Default: "10Gi", AllowedPattern: "[0-9.]+(m|[KMGT]i?)?"}
  GrafanaPasswordSchedule:
    Type: String
    Default: "0 4 1 * *"
    AllowedPattern: "([0-9*/,-]+( [0-9A-Za-z*/,-]+){4})?"
    ConstraintDescription: must be the five fields of a cron schedule, or empty
  AlertmanagerStorage: {Type: String, Default: "5Gi", AllowedPattern: "[0-9.]+(m|[KMGT]i?)?"}
  EnableVolcanoMirror: {Type: String, Default: "false", AllowedValues: ["true", "false"]}
  VolcanoMirrorPath: {Type: String, Default: dockerhub, AllowedPattern: "[a-z0-9]+([._/-][a-z0-9]+)*"}
  ChartMirror: {Type: String, Default: ""}
  ExtraCharts: {Type: String, Default: ""}
  Bundle: {Type: String, Default: ""}
  DeploymentTimestamp: {Type: String, Default: initial}
  WaitForConvergence: {Type: String, Default: "false", AllowedValues: ["true", "false"]}
  ValidationTimeout: {Type: String, Default: 15m, AllowedPattern: "([0-9]+[hms])+"}

  QuotaCpu: {Type: String, Default: "100", AllowedPattern: "[0-9.]+(m|[KMGT]i?)?"}
  QuotaMemory: {Type: String, Default: "512Gi", AllowedPattern: "[0-9.]+(m|[KMGT]i?)?"}
  QuotaGpu: {Type: Number, Default: 32, MinValue: 0}
  QuotaPods: {Type: Number, Default: 50, MinValue: 0}
  ContainerMaxCpu: {Type: String, Default: "10", AllowedPattern: "[0-9.]+(m|[KMGT]i?)?"}
  ContainerMaxMemory: {Type: String, Default: "64Gi", AllowedPattern: "[0-9.]+(m|[KMGT]i?)?"}
  ContainerMaxGpu: {Type: Number, Default: 4, MinValue: 0}

  HealthMonitorImage: {Type: String, Default: ""}
  ManifestProcessorImage: {Type: String, Default: ""}
  InferenceProxyImage: {Type: String, Default: ""}
  InferenceMonitorImage: {Type: String, Default: ""}
  QueueProcessorImage: {Type: String, Default: ""}
  CostMonitorImage: {Type: String, Default: ""}
  ServiceSettings: {Type: String, Default: ""}
  CostReportBucket: {Type: String, Default: ""}
  QueuePollSeconds: {Type: Number, Default: 10, MinValue: 1}
  QueueMaxJobs: {Type: Number, Default: 10, MinValue: 1}
  QueueMessagesPerJob: {Type: Number, Default: 1, MinValue: 1}
  QueueSuccessHistory: {Type: Number, Default: 20, MinValue: 0}
  QueueFailureHistory: {Type: Number, Default: 10, MinValue: 0}
  HealthCpuPercent: {Type: String, Default: "80", AllowedPattern: "-1|100|[0-9]{1,2}"}
  HealthMemoryPercent: {Type: String, Default: "80", AllowedPattern: "-1|100|[0-9]{1,2}"}
  HealthGpuPercent: {Type: String, Default: "-1", AllowedPattern: "-1|100|[0-9]{1,2}"}
  HealthPendingPods: {Type: String, Default: "10", AllowedPattern: "-1|[0-9]+"}
  HealthPendingCpus: {Type: String, Default: "100", AllowedPattern: "-1|[0-9]+"}
  HealthPendingMemoryGb: {Type: String, Default: "200", AllowedPattern: "-1|[0-9]+"}
  HealthPendingGpus: {Type: String, Default: "-1", AllowedPattern: "-1|[0-9]+"}

  JobNamespaces: {Type: String, Default: gco-jobs, AllowedPattern: "[a-z0-9-]+(,[a-z0-9-]+)*"}
  JobMaxCpu: {Type: String, Default: "10", AllowedPattern: "[0-9.]+(m|[KMGT]i?)?"}
  JobMaxMemory: {Type: String, Default: "32Gi", AllowedPattern: "[0-9.]+(m|[KMGT]i?)?"}
  JobMaxGpu: {Type: Number, Default: 4, MinValue: 0}
  MaxRequestBytes: {Type: Number, Default: 1048576, MinValue: 1}
  TrustedRegistries:
    Type: String
    Default: docker.io,gcr.io,quay.io,registry.k8s.io,k8s.gcr.io,public.ecr.aws,nvcr.io
    AllowedPattern: "([a-z0-9.:/_-]+(,[a-z0-9.:/_-]+)*)?"
  TrustedDockerHubOrgs:
    Type: String
    Default: nvidia,pytorch,rayproject,tensorflow,huggingface,amazon,bitnami,vllm,lmsysorg,gco
    AllowedPattern: "([a-z0-9_-]+(,[a-z0-9_-]+)*)?"
  BlockPrivileged: {Type: String, Default: "true", AllowedValues: ["true", "false"]}
  BlockPrivilegeEscalation: {Type: String, Default: "true", AllowedValues: ["true", "false"]}
  BlockHostNetwork: {Type: String, Default: "true", AllowedValues: ["true", "false"]}
  BlockHostPid: {Type: String, Default: "true", AllowedValues: ["true", "false"]}
  BlockHostIpc: {Type: String, Default: "true", AllowedValues: ["true", "false"]}
  BlockHostPath: {Type: String, Default: "true", AllowedValues: ["true", "false"]}
  BlockAddedCapabilities: {Type: String, Default: "true", AllowedValues: ["true", "false"]}
  BlockRunAsRoot: {Type: String, Default: "false", AllowedValues: ["true", "false"]}

  EnableDriftDetection: {Type: String, Default: "true", AllowedValues: ["true", "false"]}
  DriftScheduleHours: {Type: Number, Default: 24, MinValue: 1}
  DriftRepair: {Type: String, Default: "false", AllowedValues: ["true", "false"]}
  AlarmTopicArn: {Type: String, Default: ""}
  EnableKubectlProvider: {Type: String, Default: "false", AllowedValues: ["true", "false"]}
  AdditionalIamPolicies: {Type: String, Default: ""}
  Architecture: {Type: String, Default: x86_64, AllowedValues: [x86_64, arm64]}
  LogRetentionDays: {Type: Number, Default: 30, MinValue: 1}
  RetainLogs: {Type: String, Default: "false", AllowedValues: ["true", "false"]}

Rules:
  SlurmNeedsCertManager:
    RuleCondition: !Equals [!Ref EnableSlurm, "true"]
    Assertions:
      - Assert: !Equals [!Ref EnableCertManager, "true"]
        AssertDescription: Slurm's operator needs cert-manager; set EnableCertManager to true or EnableSlurm to false.
  EndpointGroupNeedsGateway:
    RuleCondition: !Not [!Equals [!Ref EndpointGroupArn, ""]]
    Assertions:
      - Assert: !Not [!Equals [!Ref CertificateArn, ""]]
        AssertDescription: Without CertificateArn there is no load balancer to add to EndpointGroupArn.

Mappings:
  Constants:
    Accelerators:
      Tolerations: >-
        [{"key": "nvidia.com/gpu", "operator": "Exists", "effect": "NoSchedule"},
        {"key": "aws.amazon.com/neuron", "operator": "Exists", "effect": "NoSchedule"},
        {"key": "vpc.amazonaws.com/efa", "operator": "Exists", "effect": "NoSchedule"}]

Conditions:
  HasFsx: !Equals [!Ref EnableFsx, "true"]
  HasValkey: !Equals [!Ref EnableValkey, "true"]
  HasAurora: !Equals [!Ref EnableAurora, "true"]
  HasMcpRole: !Equals [!Ref EnableMcpRole, "true"]
  DetectsDrift: !Equals [!Ref EnableDriftDetection, "true"]
  HasKubectlProvider: !Equals [!Ref EnableKubectlProvider, "true"]
  MirrorsVolcano: !Equals [!Ref EnableVolcanoMirror, "true"]
  # OpenCost reads Prometheus.
  MonitorsCost: !And [!Equals [!Ref EnableCostMonitoring, "true"], !Equals [!Ref EnableObservability, "true"]]
  HasGlobalRegion: !Not [!Equals [!Ref GlobalRegion, ""]]
  HasAuthSecret: !Not [!Equals [!Ref AuthSecretArn, ""]]
  HasMonitoringRegion: !Not [!Equals [!Ref MonitoringRegion, ""]]
  UsesUsualCostBucket: !And [!Equals [!Ref CostReportBucket, ""], !Not [!Equals [!Ref CostMonitorImage, ""]]]
  HasCostBucket: !Or [!Not [!Equals [!Ref CostReportBucket, ""]], !Condition UsesUsualCostBucket]
  HasTrustedRegistries: !Not [!Equals [!Ref TrustedRegistries, ""]]
  ReadsCertificate: !Equals [!Ref CertificateArn, ssm]
  ReadsEndpointGroup: !Equals [!Ref EndpointGroupArn, ssm]
  ReadsSharedBucket: !Equals [!Ref SharedBucket, ssm]
  ReadsGlobalInputs: !Or [!Condition ReadsCertificate, !Condition ReadsEndpointGroup, !Condition ReadsSharedBucket]

Resources:
  GlobalInputs:
    Type: AWS::CloudFormation::Stack
    Condition: ReadsGlobalInputs
    Properties:
      TemplateURL: platform/global-inputs.yaml
      Parameters:
        ProjectName: !Ref ProjectName
        CertificateArn: !Ref CertificateArn
        EndpointGroupArn: !Ref EndpointGroupArn
        SharedBucket: !Ref SharedBucket
        DeploymentTimestamp: !Ref DeploymentTimestamp
        Architecture: !Ref Architecture
        LogRetentionDays: !Ref LogRetentionDays
        RetainLogs: !Ref RetainLogs
        GlobalRegion: !If [HasGlobalRegion, !Ref GlobalRegion, !Ref AWS::Region]

  Network:
    Type: AWS::CloudFormation::Stack
    Properties:
      TemplateURL: platform/network.yaml
      Parameters:
        ProjectName: !Ref ProjectName
        VpcCidr: !Ref VpcCidr
        SubnetHostBits: !Ref SubnetHostBits
        EnableVpcEndpoints: !Ref EnableVpcEndpoints
        Architecture: !Ref Architecture
        LogRetentionDays: !Ref LogRetentionDays
        RetainLogs: !Ref RetainLogs
        ZoneId1: !Select [0, !Split [",", !Sub "${ZoneIds},,,,"]]
        ZoneId2: !Select [1, !Split [",", !Sub "${ZoneIds},,,,"]]
        ZoneId3: !Select [2, !Split [",", !Sub "${ZoneIds},,,,"]]
        ZoneId4: !Select [3, !Split [",", !Sub "${ZoneIds},,,,"]]
        ZoneId5: !Select [4, !Split [",", !Sub "${ZoneIds},,,,"]]
        ZoneId6: !Select [5, !Split [",", !Sub "${ZoneIds},,,,"]]

  Cluster:
    Type: AWS::CloudFormation::Stack
    Properties:
      TemplateURL: platform/cluster.yaml
      Parameters:
        ProjectName: !Ref ProjectName
        KubernetesVersion: !Ref KubernetesVersion
        EndpointAccess: !Ref EndpointAccess
        PublicAccessCidrs: !Ref PublicAccessCidrs
        AdminRoleArn: !Ref AdminRoleArn
        VpcCidr: !Ref VpcCidr
        VpcId: !GetAtt Network.Outputs.VpcId
        SubnetIds: !GetAtt Network.Outputs.ClusterSubnetIds
        Architecture: !Ref Architecture
        LogRetentionDays: !Ref LogRetentionDays
        RetainLogs: !Ref RetainLogs

  EksAddons:
    Type: AWS::CloudFormation::Stack
    Properties:
      TemplateURL: platform/eks-addons.yaml
      Parameters:
        EnableFsx: !Ref EnableFsx
        PodIdentityVersion: !Ref PodIdentityVersion
        MetricsServerVersion: !Ref MetricsServerVersion
        EfsDriverVersion: !Ref EfsDriverVersion
        CloudWatchVersion: !Ref CloudWatchVersion
        FsxDriverVersion: !Ref FsxDriverVersion
        ClusterName: !GetAtt Cluster.Outputs.ClusterName
        OidcIssuer: !GetAtt Cluster.Outputs.OidcIssuer
        Tolerations: !FindInMap [Constants, Accelerators, Tolerations]

  Provider:
    Type: AWS::CloudFormation::Stack
    Properties:
      TemplateURL: ../sam/template.yaml
      Parameters:
        NamePrefix: !Sub "${ProjectName}-platform"
        SecretPrefix: !Sub "${ProjectName}/"
        ClusterName: !GetAtt Cluster.Outputs.ClusterName
        SubnetIds: !GetAtt Network.Outputs.ClusterSubnetIds
        SecurityGroupIds: !GetAtt Cluster.Outputs.FunctionSecurityGroupId
        ChartMirror: !Ref ChartMirror
        AdditionalIamPolicies: !Ref AdditionalIamPolicies
        AlarmTopicArn: !Ref AlarmTopicArn
        EnableKubectlProvider: !Ref EnableKubectlProvider
        Architecture: !Ref Architecture
        LogRetentionDays: !Ref LogRetentionDays
        RetainLogs: !Ref RetainLogs
        EnableDriftDetector: !Ref EnableDriftDetection
        DriftStackName: !Ref AWS::StackId
        DriftProjectName: !Ref ProjectName
        DriftScheduleHours: !Ref DriftScheduleHours
        DriftRepair: !Ref DriftRepair

  Queues:
    Type: AWS::CloudFormation::Stack
    Properties:
      TemplateURL: platform/queues.yaml
      Parameters:
        ProjectName: !Ref ProjectName

  Repositories:
    Type: AWS::CloudFormation::Stack
    Properties:
      TemplateURL: platform/repositories.yaml
      Parameters:
        ProjectName: !Ref ProjectName

  Bucket:
    Type: AWS::CloudFormation::Stack
    Properties:
      TemplateURL: platform/bucket.yaml
      Parameters:
        ProjectName: !Ref ProjectName
        AccessLogRetentionDays: !Ref AccessLogRetentionDays
        EmptyBucketsOnDelete: !Ref EmptyBucketsOnDelete
        Architecture: !Ref Architecture
        LogRetentionDays: !Ref LogRetentionDays
        RetainLogs: !Ref RetainLogs

  Efs:
    Type: AWS::CloudFormation::Stack
    Properties:
      TemplateURL: platform/efs.yaml
      Parameters:
        ProjectName: !Ref ProjectName
        VpcId: !GetAtt Network.Outputs.VpcId
        SubnetIds: !Sub "${Network.Outputs.PrivateSubnetIds},,,,"
        ClusterSecurityGroupId: !GetAtt Cluster.Outputs.ClusterSecurityGroupId

  Fsx:
    Type: AWS::CloudFormation::Stack
    Condition: HasFsx
    Properties:
      TemplateURL: platform/fsx.yaml
      Parameters:
        ProjectName: !Ref ProjectName
        VpcCidr: !Ref VpcCidr
        FsxDeploymentType: !Ref FsxDeploymentType
        FsxCapacityGib: !Ref FsxCapacityGib
        FsxThroughput: !Ref FsxThroughput
        FsxCompression: !Ref FsxCompression
        FsxVersion: !Ref FsxVersion
        FsxImportPath: !Ref FsxImportPath
        FsxExportPath: !Ref FsxExportPath
        FsxAutoImportPolicy: !Ref FsxAutoImportPolicy
        VpcId: !GetAtt Network.Outputs.VpcId
        SubnetIds: !GetAtt Network.Outputs.ClusterSubnetIds
        ClusterSecurityGroupId: !GetAtt Cluster.Outputs.ClusterSecurityGroupId

  Valkey:
    Type: AWS::CloudFormation::Stack
    Condition: HasValkey
    Properties:
      TemplateURL: platform/valkey.yaml
      Parameters:
        ProjectName: !Ref ProjectName
        ValkeyMaxStorageGb: !Ref ValkeyMaxStorageGb
        ValkeyMaxEcpu: !Ref ValkeyMaxEcpu
        ValkeySnapshotDays: !Ref ValkeySnapshotDays
        VpcId: !GetAtt Network.Outputs.VpcId
        SubnetIds: !GetAtt Network.Outputs.ClusterSubnetIds
        ClusterSecurityGroupId: !GetAtt Cluster.Outputs.ClusterSecurityGroupId

  Aurora:
    Type: AWS::CloudFormation::Stack
    Condition: HasAurora
    Properties:
      TemplateURL: platform/aurora.yaml
      Parameters:
        ProjectName: !Ref ProjectName
        AuroraVersion: !Ref AuroraVersion
        AuroraMinAcu: !Ref AuroraMinAcu
        AuroraMaxAcu: !Ref AuroraMaxAcu
        AuroraBackupDays: !Ref AuroraBackupDays
        AuroraDeletionProtection: !Ref AuroraDeletionProtection
        VpcId: !GetAtt Network.Outputs.VpcId
        SubnetIds: !GetAtt Network.Outputs.ClusterSubnetIds
        ClusterSecurityGroupId: !GetAtt Cluster.Outputs.ClusterSecurityGroupId

  ControllerRoles:
    Type: AWS::CloudFormation::Stack
    Properties:
      TemplateURL: platform/controller-roles.yaml
      Parameters:
        ClusterName: !GetAtt Cluster.Outputs.ClusterName
        OidcIssuer: !GetAtt Cluster.Outputs.OidcIssuer
        VpcId: !GetAtt Network.Outputs.VpcId
        JobQueueArn: !GetAtt Queues.Outputs.JobQueueArn
        JobDlqArn: !GetAtt Queues.Outputs.JobDlqArn

  ServiceRoles:
    Type: AWS::CloudFormation::Stack
    Properties:
      TemplateURL: platform/service-roles.yaml
      Parameters:
        ProjectName: !Ref ProjectName
        MonitoringRegion: !Ref MonitoringRegion
        CostReportBucket: !If
          - UsesUsualCostBucket
          - !Sub
            - "${ProjectName}-cost-reports-${AWS::AccountId}-${Region}"
            - Region: !If [HasMonitoringRegion, !Ref MonitoringRegion, !If [HasGlobalRegion, !Ref GlobalRegion, !Ref AWS::Region]]
          - !Ref CostReportBucket
        ClusterName: !GetAtt Cluster.Outputs.ClusterName
        OidcIssuer: !GetAtt Cluster.Outputs.OidcIssuer
        JobQueueArn: !GetAtt Queues.Outputs.JobQueueArn
        GlobalRegion: !If [HasGlobalRegion, !Ref GlobalRegion, !Ref AWS::Region]
        AuthSecretArn: !If
          - HasAuthSecret
          - !Ref AuthSecretArn
          - !Sub
            - "arn:${AWS::Partition}:secretsmanager:${Region}:${AWS::AccountId}:secret:${ProjectName}/api-gateway-auth-token"
            - Region: !If [HasGlobalRegion, !Ref GlobalRegion, !Ref AWS::Region]

  JobRoles:
    Type: AWS::CloudFormation::Stack
    Properties:
      TemplateURL: platform/job-roles.yaml
      Parameters:
        ProjectName: !Ref ProjectName
        EnableMcpRole: !Ref EnableMcpRole
        ClusterName: !GetAtt Cluster.Outputs.ClusterName
        ClusterArn: !GetAtt Cluster.Outputs.ClusterArn
        OidcIssuer: !GetAtt Cluster.Outputs.OidcIssuer
        JobQueueArn: !GetAtt Queues.Outputs.JobQueueArn
        StateBucket: !GetAtt Provider.Outputs.StateBucket
        RegionalBucket: !GetAtt Bucket.Outputs.BucketName
        RegionalBucketKeyArn: !GetAtt Bucket.Outputs.KeyArn
        GlobalRegion: !If [HasGlobalRegion, !Ref GlobalRegion, !Ref AWS::Region]
        SharedBucket: !If [ReadsSharedBucket, !GetAtt GlobalInputs.Outputs.SharedBucket, !Ref SharedBucket]
        AuroraSecretArn: !If [HasAurora, !GetAtt Aurora.Outputs.SecretArn, ""]

  # Depends on every other stack, so it is deleted first: the teardown still has its functions, access entries,
  # roles, network rules, NAT gateways and drivers.
  Addons:
    Type: AWS::CloudFormation::Stack
    DependsOn: [EksAddons, Repositories]
    Properties:
      TemplateURL: platform/addons.yaml
      Parameters:
        ProjectName: !Ref ProjectName
        VpcCidr: !Ref VpcCidr
        Bundle: !Ref Bundle
        DeploymentTimestamp: !Ref DeploymentTimestamp
        WaitForConvergence: !Ref WaitForConvergence
        ExtraCharts: !Ref ExtraCharts
        EnforceNetworkPolicies: !Ref EnforceNetworkPolicies
        EnableEfaDevicePlugin: !Ref EnableEfaDevicePlugin
        EnableNeuronDevicePlugin: !Ref EnableNeuronDevicePlugin
        EnableVolcano: !Ref EnableVolcano
        EnableKubeRay: !Ref EnableKubeRay
        EnableCertManager: !Ref EnableCertManager
        EnableSlurm: !Ref EnableSlurm
        EnableYuniKorn: !Ref EnableYuniKorn
        EnableKueue: !Ref EnableKueue
        EnableObservability: !Ref EnableObservability
        PrometheusRetention: !Ref PrometheusRetention
        PrometheusStorage: !Ref PrometheusStorage
        GrafanaStorage: !Ref GrafanaStorage
        EnableAlertmanager: !Ref EnableAlertmanager
        AlertmanagerStorage: !Ref AlertmanagerStorage
        QuotaCpu: !Ref QuotaCpu
        QuotaMemory: !Ref QuotaMemory
        QuotaGpu: !Ref QuotaGpu
        QuotaPods: !Ref QuotaPods
        ContainerMaxCpu: !Ref ContainerMaxCpu
        ContainerMaxMemory: !Ref ContainerMaxMemory
        ContainerMaxGpu: !Ref ContainerMaxGpu
        HealthMonitorImage: !Ref HealthMonitorImage
        ManifestProcessorImage: !Ref ManifestProcessorImage
        InferenceProxyImage: !Ref InferenceProxyImage
        InferenceMonitorImage: !Ref InferenceMonitorImage
        QueueProcessorImage: !Ref QueueProcessorImage
        CostMonitorImage: !Ref CostMonitorImage
        QueuePollSeconds: !Ref QueuePollSeconds
        QueueMaxJobs: !Ref QueueMaxJobs
        QueueMessagesPerJob: !Ref QueueMessagesPerJob
        QueueSuccessHistory: !Ref QueueSuccessHistory
        QueueFailureHistory: !Ref QueueFailureHistory
        ServiceSettings: !Ref ServiceSettings
        ValidationTimeout: !Ref ValidationTimeout
        VpcEndpointCidrs: !Ref VpcEndpointCidrs
        GrafanaPasswordSchedule: !Ref GrafanaPasswordSchedule
        HealthCpuPercent: !Ref HealthCpuPercent
        HealthMemoryPercent: !Ref HealthMemoryPercent
        HealthGpuPercent: !Ref HealthGpuPercent
        HealthPendingPods: !Ref HealthPendingPods
        HealthPendingCpus: !Ref HealthPendingCpus
        HealthPendingMemoryGb: !Ref HealthPendingMemoryGb
        HealthPendingGpus: !Ref HealthPendingGpus
        JobNamespaces: !Ref JobNamespaces
        JobMaxCpu: !Ref JobMaxCpu
        JobMaxMemory: !Ref JobMaxMemory
        JobMaxGpu: !Ref JobMaxGpu
        MaxRequestBytes: !Ref MaxRequestBytes
        TrustedDockerHubOrgs: !Ref TrustedDockerHubOrgs
        BlockPrivileged: !Ref BlockPrivileged
        BlockPrivilegeEscalation: !Ref BlockPrivilegeEscalation
        BlockHostNetwork: !Ref BlockHostNetwork
        BlockHostPid: !Ref BlockHostPid
        BlockHostIpc: !Ref BlockHostIpc
        BlockHostPath: !Ref BlockHostPath
        BlockAddedCapabilities: !Ref BlockAddedCapabilities
        BlockRunAsRoot: !Ref BlockRunAsRoot
        # Never empty, which the queue processor would take to mean every registry.
        TrustedRegistries: !Join
          - ","
          - - !If [HasTrustedRegistries, !Ref TrustedRegistries, !Ref AWS::NoValue]
            - !Sub "${AWS::AccountId}.dkr.ecr.${AWS::Region}.${AWS::URLSuffix}"
            - !If [HasGlobalRegion, !Sub "${AWS::AccountId}.dkr.ecr.${GlobalRegion}.${AWS::URLSuffix}", !Ref AWS::NoValue]
        FsxCapacityGib: !Ref FsxCapacityGib
        GuardServiceToken: !GetAtt Provider.Outputs.GuardServiceToken
        TeardownServiceToken: !GetAtt Provider.Outputs.TeardownServiceToken
        AddonsServiceToken: !GetAtt Provider.Outputs.AddonsServiceToken
        ClusterName: !GetAtt Cluster.Outputs.ClusterName
        VpcId: !GetAtt Network.Outputs.VpcId
        LoadBalancerRoleArn: !GetAtt ControllerRoles.Outputs.LoadBalancerRoleArn
        KedaRoleArn: !GetAtt ControllerRoles.Outputs.KedaRoleArn
        HealthMonitorRoleArn: !GetAtt ServiceRoles.Outputs.HealthMonitorRoleArn
        ManifestProcessorRoleArn: !GetAtt ServiceRoles.Outputs.ManifestProcessorRoleArn
        InferenceProxyRoleArn: !GetAtt ServiceRoles.Outputs.InferenceProxyRoleArn
        JobRoleArn: !GetAtt JobRoles.Outputs.JobRoleArn
        JobQueueUrl: !GetAtt Queues.Outputs.JobQueueUrl
        EfsFileSystemId: !GetAtt Efs.Outputs.EfsFileSystemId
        RegionalBucket: !GetAtt Bucket.Outputs.BucketName
        Tolerations: !FindInMap [Constants, Accelerators, Tolerations]
        GlobalRegion: !If [HasGlobalRegion, !Ref GlobalRegion, !Ref AWS::Region]
        AuthSecretArn: !If
          - HasAuthSecret
          - !Ref AuthSecretArn
          - !Sub
            - "arn:${AWS::Partition}:secretsmanager:${Region}:${AWS::AccountId}:secret:${ProjectName}/api-gateway-auth-token"
            - Region: !If [HasGlobalRegion, !Ref GlobalRegion, !Ref AWS::Region]
        CertificateArn: !If [ReadsCertificate, !GetAtt GlobalInputs.Outputs.CertificateArn, !Ref CertificateArn]
        EndpointGroupArn: !If [ReadsEndpointGroup, !GetAtt GlobalInputs.Outputs.EndpointGroupArn, !Ref EndpointGroupArn]
        SharedBucket: !If [ReadsSharedBucket, !GetAtt GlobalInputs.Outputs.SharedBucket, !Ref SharedBucket]
        SharedBucketRegion: !If
          - ReadsSharedBucket
          - !GetAtt GlobalInputs.Outputs.SharedBucketRegion
          - !If [HasGlobalRegion, !Ref GlobalRegion, !Ref AWS::Region]
        VolcanoRegistry: !If
          - MirrorsVolcano
          - !Sub "${AWS::AccountId}.dkr.ecr.${AWS::Region}.${AWS::URLSuffix}/${ProjectName}/${VolcanoMirrorPath}"
          - ""
        CostMonitoring: !If [MonitorsCost, "true", "false"]
        CostReportBucket: !If
          - UsesUsualCostBucket
          - !Sub
            - "${ProjectName}-cost-reports-${AWS::AccountId}-${Region}"
            - Region: !If [HasMonitoringRegion, !Ref MonitoringRegion, !If [HasGlobalRegion, !Ref GlobalRegion, !Ref AWS::Region]]
          - !Ref CostReportBucket
        CostMonitorRoleArn: !If [HasCostBucket, !GetAtt ServiceRoles.Outputs.CostMonitorRoleArn, ""]
        FsxFileSystemId: !If [HasFsx, !GetAtt Fsx.Outputs.FileSystemId, ""]
        FsxDnsName: !If [HasFsx, !GetAtt Fsx.Outputs.DnsName, ""]
        FsxMountName: !If [HasFsx, !GetAtt Fsx.Outputs.MountName, ""]
        ValkeyEndpoint: !If [HasValkey, !GetAtt Valkey.Outputs.Endpoint, ""]
        ValkeyPort: !If [HasValkey, !GetAtt Valkey.Outputs.Port, ""]
        AuroraEndpoint: !If [HasAurora, !GetAtt Aurora.Outputs.Endpoint, ""]
        AuroraReaderEndpoint: !If [HasAurora, !GetAtt Aurora.Outputs.ReaderEndpoint, ""]
        AuroraPort: !If [HasAurora, !GetAtt Aurora.Outputs.Port, ""]
        AuroraSecretArn: !If [HasAurora, !GetAtt Aurora.Outputs.SecretArn, ""]

Outputs:
  ClusterName:
    Value: !GetAtt Cluster.Outputs.ClusterName
    Export: {Name: !Sub "${ProjectName}-cluster-name-${AWS::Region}"}
  ClusterArn:
    Value: !GetAtt Cluster.Outputs.ClusterArn
    Export: {Name: !Sub "${ProjectName}-cluster-arn-${AWS::Region}"}
  ClusterEndpoint:
    Value: !GetAtt Cluster.Outputs.ClusterEndpoint
    Export: {Name: !Sub "${ProjectName}-cluster-endpoint-${AWS::Region}"}
  ClusterSecurityGroupId:
    Value: !GetAtt Cluster.Outputs.ClusterSecurityGroupId
    Export: {Name: !Sub "${ProjectName}-cluster-sg-${AWS::Region}"}
  VpcId:
    Value: !GetAtt Network.Outputs.VpcId
    Export: {Name: !Sub "${ProjectName}-vpc-id-${AWS::Region}"}
  PublicSubnetIds:
    Value: !GetAtt Network.Outputs.PublicSubnetIds
    Export: {Name: !Sub "${ProjectName}-public-subnets-${AWS::Region}"}
  JobQueueUrl:
    Value: !GetAtt Queues.Outputs.JobQueueUrl
    Export: {Name: !Sub "${ProjectName}-job-queue-url-${AWS::Region}"}
  JobQueueArn:
    Value: !GetAtt Queues.Outputs.JobQueueArn
    Export: {Name: !Sub "${ProjectName}-job-queue-arn-${AWS::Region}"}
  JobDlqUrl:
    Value: !GetAtt Queues.Outputs.JobDlqUrl
    Export: {Name: !Sub "${ProjectName}-job-dlq-url-${AWS::Region}"}
  McpServerRoleArn:
    Condition: HasMcpRole
    Value: !GetAtt JobRoles.Outputs.McpRoleArn
    Export: {Name: !Sub "${ProjectName}-mcp-server-role-arn-${AWS::Region}"}
  ApiBridgeSubnetIds:
    Value: !GetAtt Network.Outputs.ClusterSubnetIds
    Export: {Name: !Sub "${ProjectName}-api-bridge-subnets-${AWS::Region}"}
  ApiBridgePolicyArn:
    Value: !GetAtt ServiceRoles.Outputs.ApiBridgePolicyArn
    Export: {Name: !Sub "${ProjectName}-api-bridge-policy-arn-${AWS::Region}"}
  PrivateSubnetIds: {Value: !GetAtt Network.Outputs.PrivateSubnetIds}
  EfsFileSystemId: {Value: !GetAtt Efs.Outputs.EfsFileSystemId}
  EfsAccessPointId: {Value: !GetAtt Efs.Outputs.EfsAccessPointId}
  StateBucket: {Value: !GetAtt Provider.Outputs.StateBucket}
  ExecutionArn: {Value: !GetAtt Addons.Outputs.ExecutionArn}
  RegionalBucket: {Value: !GetAtt Bucket.Outputs.BucketName}
  AddonDeploymentToken: {Value: !Ref DeploymentTimestamp}
  ImageRegistry: {Value: !Sub "${AWS::AccountId}.dkr.ecr.${AWS::Region}.${AWS::URLSuffix}/${ProjectName}"}
  DriftDetectionTopicArn: {Condition: DetectsDrift, Value: !GetAtt Provider.Outputs.DriftTopicArn}
  KubectlServiceToken: {Condition: HasKubectlProvider, Value: !GetAtt Provider.Outputs.KubectlServiceToken}
  FsxFileSystemId: {Condition: HasFsx, Value: !GetAtt Fsx.Outputs.FileSystemId}
  FsxDnsName: {Condition: HasFsx, Value: !GetAtt Fsx.Outputs.DnsName}
  FsxMountName: {Condition: HasFsx, Value: !GetAtt Fsx.Outputs.MountName}
  ValkeyEndpoint: {Condition: HasValkey, Value: !GetAtt Valkey.Outputs.Endpoint}
  ValkeyPort: {Condition: HasValkey, Value: !GetAtt Valkey.Outputs.Port}
  AuroraPgvectorEndpoint: {Condition: HasAurora, Value: !GetAtt Aurora.Outputs.Endpoint}
  AuroraPgvectorReaderEndpoint: {Condition: HasAurora, Value: !GetAtt Aurora.Outputs.ReaderEndpoint}
  AuroraPgvectorPort: {Condition: HasAurora, Value: !GetAtt Aurora.Outputs.Port}
  AuroraPgvectorSecretArn: {Condition: HasAurora, Value: !GetAtt Aurora.Outputs.SecretArn}
