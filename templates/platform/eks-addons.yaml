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
  Tolerations:
    Type: String
    Description: JSON list that lets a pod run on the accelerator pools.

Conditions:
  HasFsx: !Equals [!Ref EnableFsx, "true"]

Resources:
  PodIdentityAgent:
    Type: AWS::EKS::Addon
    Properties:
      ClusterName: !Ref ClusterName
      AddonName: eks-pod-identity-agent
      ResolveConflicts: OVERWRITE
      ConfigurationValues: !Sub '{"tolerations": ${Tolerations}}'

  MetricsServer:
    Type: AWS::EKS::Addon
    Properties:
      ClusterName: !Ref ClusterName
      AddonName: metrics-server
      ResolveConflicts: OVERWRITE
      ConfigurationValues: !Sub '{"tolerations": ${Tolerations}}'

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
      ResolveConflicts: OVERWRITE
      ServiceAccountRoleArn: !GetAtt EfsRole.Outputs.Arn
      ConfigurationValues: !Sub '{"node": {"tolerations": ${Tolerations}}, "controller": {"tolerations": ${Tolerations}}}'

  CloudWatchRole:
    Type: AWS::CloudFormation::Stack
    Properties:
      TemplateURL: workload-role.yaml
      Parameters:
        ClusterName: !Ref ClusterName
        OidcIssuer: !Ref OidcIssuer
        Namespace: amazon-cloudwatch
        ServiceAccount: cloudwatch-agent
        PolicyArns: !Sub "arn:${AWS::Partition}:iam::aws:policy/CloudWatchAgentServerPolicy,arn:${AWS::Partition}:iam::aws:policy/AWSXrayWriteOnlyAccess"

  CloudWatch:
    Type: AWS::EKS::Addon
    DependsOn: PodIdentityAgent
    Properties:
      ClusterName: !Ref ClusterName
      AddonName: amazon-cloudwatch-observability
      ResolveConflicts: OVERWRITE
      ServiceAccountRoleArn: !GetAtt CloudWatchRole.Outputs.Arn
      ConfigurationValues: !Sub '{"tolerations": ${Tolerations}, "containerLogs": {"enabled": true}}'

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
      ResolveConflicts: OVERWRITE
      ServiceAccountRoleArn: !GetAtt FsxRole.Outputs.Arn
      ConfigurationValues: !Sub '{"node": {"tolerations": ${Tolerations}}, "controller": {"tolerations": ${Tolerations}}}'
