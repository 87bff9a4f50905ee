AWSTemplateFormatVersion: "2010-09-09"
Description: gco platform - EKS's managed add-ons, each made with its role so that its pods start with credentials

Metadata:
  cfn-lint:
    config:
      ignore_checks: [W3002] # `sam deploy` uploads the nested templates.

Parameters:
  ClusterName: {Type: String}
  OidcIssuer: {Type: String}
  EnableFsx: {Type: String}
  PodIdentityVersion: {Type: String, Default: ""}
  MetricsServerVersion: {Type: String, Default: ""}
  EfsDriverVersion: {Type: String, Default: ""}
  CloudWatchVersion: {Type: String, Default: ""}
  FsxDriverVersion: {Type: String, Default: ""}
  Tolerations:
    Type: String
    Description: JSON list for the node agents. A Deployment that had it could make Auto Mode start a GPU node.

Conditions:
  HasFsx: !Equals [!Ref EnableFsx, "true"]
  PinsPodIdentity: !Not [!Equals [!Ref PodIdentityVersion, ""]]
  PinsMetricsServer: !Not [!Equals [!Ref MetricsServerVersion, ""]]
  PinsEfsDriver: !Not [!Equals [!Ref EfsDriverVersion, ""]]
  PinsCloudWatch: !Not [!Equals [!Ref CloudWatchVersion, ""]]
  PinsFsxDriver: !Not [!Equals [!Ref FsxDriverVersion, ""]]

Resources:
  PodIdentityAgent:
    Type: AWS::EKS::Addon
    Properties:
      ClusterName: !Ref ClusterName
      AddonName: eks-pod-identity-agent
      AddonVersion: !If [PinsPodIdentity, !Ref PodIdentityVersion, !Ref AWS::NoValue]
      ResolveConflicts: OVERWRITE
      ConfigurationValues: !Sub '{"tolerations": ${Tolerations}}'

  MetricsServer:
    Type: AWS::EKS::Addon
    Properties:
      ClusterName: !Ref ClusterName
      AddonName: metrics-server
      AddonVersion: !If [PinsMetricsServer, !Ref MetricsServerVersion, !Ref AWS::NoValue]
      ResolveConflicts: OVERWRITE
      # Explicit, so that an update clears earlier values.
      ConfigurationValues: "{}"

  EfsRole:
    Type: AWS::CloudFormation::Stack
    Properties:
      TemplateURL: workload-role.yaml
      Parameters:
        ClusterName: !Ref ClusterName
        OidcIssuer: !Ref OidcIssuer
        Namespace: kube-system
        ServiceAccount: efs-csi-controller-sa
        PolicyArns: !Sub "arn:${AWS::Partition}:iam::aws:policy/service-role/AmazonEFSCSIDriverPolicy"

  EfsDriver:
    Type: AWS::EKS::Addon
    DependsOn: PodIdentityAgent
    Properties:
      ClusterName: !Ref ClusterName
      AddonName: aws-efs-csi-driver
      AddonVersion: !If [PinsEfsDriver, !Ref EfsDriverVersion, !Ref AWS::NoValue]
      ResolveConflicts: OVERWRITE
      ServiceAccountRoleArn: !GetAtt EfsRole.Outputs.Arn
      ConfigurationValues: !Sub '{"node": {"tolerations": ${Tolerations}}}'

  CloudWatchRole:
    Type: AWS::CloudFormation::Stack
    Properties:
      TemplateURL: workload-role.yaml
      Parameters:
        ClusterName: !Ref ClusterName
        OidcIssuer: !Ref OidcIssuer
        Namespace: amazon-cloudwatch
        ServiceAccount: cloudwatch-agent
        PolicyArns: !Sub "arn:${AWS::Partition}:iam::aws:policy/CloudWatchAgentServerPolicy,arn:${AWS::Partition}:iam::aws:policy/AWSXRayDaemonWriteAccess"

  CloudWatch:
    Type: AWS::EKS::Addon
    DependsOn: PodIdentityAgent
    Properties:
      ClusterName: !Ref ClusterName
      AddonName: amazon-cloudwatch-observability
      AddonVersion: !If [PinsCloudWatch, !Ref CloudWatchVersion, !Ref AWS::NoValue]
      ResolveConflicts: OVERWRITE
      ServiceAccountRoleArn: !GetAtt CloudWatchRole.Outputs.Arn
      # From version 5 it would otherwise inject tracing agents into every workload that has a Service.
      ConfigurationValues: !Sub >-
        {"tolerations": ${Tolerations}, "containerLogs": {"enabled": true},
        "manager": {"applicationSignals": {"autoMonitor": {"monitorAllServices": false}}}}

  FsxPolicy:
    Type: AWS::IAM::ManagedPolicy
    Condition: HasFsx
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: [fsx:CreateVolume, fsx:DeleteVolume, fsx:TagResource]
            Resource: !Sub "arn:${AWS::Partition}:fsx:${AWS::Region}:${AWS::AccountId}:*"
          - Effect: Allow
            Action: [fsx:DescribeFileSystems, fsx:DescribeVolumes, ec2:DescribeInstances, ec2:DescribeSecurityGroups,
                     ec2:DescribeSubnets, ec2:DescribeVolumes, ec2:DescribeVpcs]
            Resource: "*"

  FsxRole:
    Type: AWS::CloudFormation::Stack
    Condition: HasFsx
    Properties:
      TemplateURL: workload-role.yaml
      Parameters:
        ClusterName: !Ref ClusterName
        OidcIssuer: !Ref OidcIssuer
        Namespace: kube-system
        ServiceAccount: fsx-csi-controller-sa
        PolicyArns: !Ref FsxPolicy

  FsxDriver:
    Type: AWS::EKS::Addon
    Condition: HasFsx
    DependsOn: PodIdentityAgent
    Properties:
      ClusterName: !Ref ClusterName
      AddonName: aws-fsx-csi-driver
      AddonVersion: !If [PinsFsxDriver, !Ref FsxDriverVersion, !Ref AWS::NoValue]
      ResolveConflicts: OVERWRITE
      ServiceAccountRoleArn: !GetAtt FsxRole.Outputs.Arn
      ConfigurationValues: !Sub '{"node": {"tolerations": ${Tolerations}}}'
