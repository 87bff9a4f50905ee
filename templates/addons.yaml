AWSTemplateFormatVersion: "2010-09-09"
Description: gco add-ons - Helm charts and manifests on an existing EKS cluster

Parameters:
  ProviderStack:
    Type: String
    Default: gco-provider
    Description: The stack made from sam/template.yaml, with access to this cluster.
  ClusterName:
    Type: String
    MinLength: 1
  ProjectName:
    Type: String
    Default: gco
    AllowedPattern: "[a-z0-9]([a-z0-9-]{0,38}[a-z0-9])?"
    Description: Names this deployment's records. One stack per project and region.
  Bundle:
    Type: String
    Default: ""
    Description: Your catalog, manifests and local charts, from `gco addons bundle --upload`. Empty means the shipped ones.
  Environment:
    Type: String
    Default: ""
    Description: One of the environments in the Bundle's catalog.
  Variables:
    Type: String
    Default: ""
    Description: JSON or YAML map of the catalog's variables to their values.
  EnabledCharts:
    Type: String
    Default: ""
    Description: Comma-separated release names, or [] for none. Empty leaves it to `enabled` in the Bundle's catalog.
  Charts:
    Type: String
    Default: ""
    Description: JSON or YAML map of release name to the fields and values that override the catalog's.
  ImageReplacements:
    Type: String
    Default: ""
    Description: JSON or YAML map of manifest placeholder, braces included, to its value.
  KedaOperatorRoleArn:
    Type: String
    Default: ""
  Mirror:
    Type: String
    Default: ""
    Description: Chart repository that replaces every chart and CRD bundle address. Defaults to the provider's ChartMirror.
  DeploymentTimestamp:
    Type: String
    Default: initial
    Description: Change it to converge again when nothing else has changed.
  WaitForConvergence:
    Type: String
    Default: "false"
    AllowedValues: ["true", "false"]
    Description: Make the stack wait for the run, and fail with its cause.
  RegistryRegion:
    Type: String
    Default: ""
    Description: Region whose SSM receives the load balancer's host name. Defaults to this one.
  EndpointGroupArn:
    Type: String
    Default: ""
    Description: Global Accelerator endpoint group for the Gateway's load balancer.
  Gateway:
    Type: String
    Default: ""
    Description: NAMESPACE/NAME of the Gateway to publish. Needed only when the manifests hold several.
  GaHealthCheckPath:
    Type: String
    Default: ""
    Description: Path of the endpoint group's health check. Defaults to /api/v1/health.
  GaExclusive:
    Type: String
    Default: "false"
    AllowedValues: ["true", "false"]
    Description: Remove every other endpoint from the group, not only this stack's stale ones.
  ValidationTimeout:
    Type: String
    Default: 10m
    Description: How long each of the two validations waits for objects to become ready.
  AddonsDeletionPolicy:
    Type: String
    Default: Delete
    AllowedValues: [Delete, Retain]
    Description: Retain leaves everything in place when this stack is deleted.
  DeleteTimeout:
    Type: String
    Default: 10m
    Description: How long each group of objects, and the load balancer, may take to go.

Conditions:
  HasEnvironment: !Not [!Equals [!Ref Environment, ""]]
  HasVariables: !Not [!Equals [!Ref Variables, ""]]

# Created in this order and deleted in reverse, so that even a failed create is torn down.
# Importing the tokens keeps the provider's roles and access entries alive until this stack has gone.
Resources:
  GaDeregistration:
    Type: Custom::GaDeregistration
    Properties:
      ServiceToken:
        Fn::ImportValue: !Sub "${ProviderStack}-GuardServiceToken"
      ProjectName: !Ref ProjectName
      Region: !Ref AWS::Region
      RegistryRegion: !Ref RegistryRegion
      EndpointGroupArn: !Ref EndpointGroupArn
      GaExclusive: !Ref GaExclusive
      DeletionPolicy: !Ref AddonsDeletionPolicy

  HelmTeardown:
    Type: Custom::HelmTeardown
    DependsOn: GaDeregistration
    Properties:
      ServiceToken:
        Fn::ImportValue: !Sub "${ProviderStack}-TeardownServiceToken"
      ClusterName: !Ref ClusterName
      ProjectName: !Ref ProjectName
      Region: !Ref AWS::Region
      RegistryRegion: !Ref RegistryRegion
      EndpointGroupArn: !Ref EndpointGroupArn
      DeletionPolicy: !Ref AddonsDeletionPolicy
      DeleteTimeout: !Ref DeleteTimeout

  HelmInstallCharts:
    Type: Custom::HelmInstallCharts
    DependsOn: HelmTeardown
    Properties:
      ServiceToken:
        Fn::ImportValue: !Sub "${ProviderStack}-AddonsServiceToken"
      ClusterName: !Ref ClusterName
      ProjectName: !Ref ProjectName
      Region: !Ref AWS::Region
      RegistryRegion: !Ref RegistryRegion
      DeploymentTimestamp: !Ref DeploymentTimestamp
      Bundle: !Ref Bundle
      Environment: !If [HasEnvironment, !Ref Environment, !Ref AWS::NoValue]
      Variables: !If [HasVariables, !Ref Variables, !Ref AWS::NoValue]
      EnabledCharts: !Ref EnabledCharts
      Charts: !Ref Charts
      ImageReplacements: !Ref ImageReplacements
      KedaOperatorRoleArn: !Ref KedaOperatorRoleArn
      Mirror: !Ref Mirror
      EndpointGroupArn: !Ref EndpointGroupArn
      Gateway: !Ref Gateway
      GaHealthCheckPath: !Ref GaHealthCheckPath
      GaExclusive: !Ref GaExclusive
      ValidationTimeout: !Ref ValidationTimeout
      WaitForConvergence: !Ref WaitForConvergence

Outputs:
  ExecutionArn:
    Description: The run that this create or update started
    Value: !GetAtt HelmInstallCharts.ExecutionArn
  StatusCommand:
    Value: !Sub "gco addons status --project ${ProjectName} --region ${AWS::Region}"
