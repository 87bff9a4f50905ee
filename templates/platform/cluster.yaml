AWSTemplateFormatVersion: "2010-09-09"
Description: gco platform - an EKS Auto Mode cluster, and the way in for the functions

Metadata:
  cfn-lint:
    config:
      ignore_checks: [W3002] # `sam deploy` uploads the nested templates.

Parameters:
  ProjectName: {Type: String}
  KubernetesVersion: {Type: String}
  EndpointAccess: {Type: String}
  PublicAccessCidrs: {Type: CommaDelimitedList}
  AdminRoleArn: {Type: String}
  VpcId: {Type: String}
  VpcCidr: {Type: String}
  SubnetIds: {Type: CommaDelimitedList}
  Architecture: {Type: String, Default: "x86_64"}
  LogRetentionDays: {Type: Number, Default: 30}
  RetainLogs: {Type: String, Default: "false"}

Conditions:
  IsPublic: !Equals [!Ref EndpointAccess, PUBLIC_AND_PRIVATE]
  HasAdmin: !Not [!Equals [!Ref AdminRoleArn, ""]]

Resources:
  # Kept after a delete: a backup of the cluster is unreadable without it.
  SecretsKey:
    Type: AWS::KMS::Key
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      Description: !Sub "Encrypts the Kubernetes data of ${ProjectName}-${AWS::Region}"
      EnableKeyRotation: true
      KeyPolicy:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal: {AWS: !Sub "arn:${AWS::Partition}:iam::${AWS::AccountId}:root"}
            Action: kms:*
            Resource: "*"

  ClusterRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Principal: {Service: eks.amazonaws.com}, Action: [sts:AssumeRole, sts:TagSession]}
      ManagedPolicyArns:
        - !Sub "arn:${AWS::Partition}:iam::aws:policy/AmazonEKSClusterPolicy"
        - !Sub "arn:${AWS::Partition}:iam::aws:policy/AmazonEKSComputePolicy"
        - !Sub "arn:${AWS::Partition}:iam::aws:policy/AmazonEKSBlockStoragePolicy"
        - !Sub "arn:${AWS::Partition}:iam::aws:policy/AmazonEKSLoadBalancingPolicy"
        - !Sub "arn:${AWS::Partition}:iam::aws:policy/AmazonEKSNetworkingPolicy"

  NodeRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Principal: {Service: !Sub "ec2.${AWS::URLSuffix}"}, Action: sts:AssumeRole}
      ManagedPolicyArns:
        - !Sub "arn:${AWS::Partition}:iam::aws:policy/AmazonEKSWorkerNodeMinimalPolicy"
        - !Sub "arn:${AWS::Partition}:iam::aws:policy/AmazonEC2ContainerRegistryPullOnly"

  # Deleted after the cluster and before the role, which IAM would refuse to delete while it is in an instance profile.
  InstanceProfileWait:
    Type: AWS::CloudFormation::Stack
    Properties:
      TemplateURL: instance-profile.yaml
      Parameters:
        ClusterName: !Sub "${ProjectName}-${AWS::Region}"
        RoleName: !Ref NodeRole
        Architecture: !Ref Architecture
        LogRetentionDays: !Ref LogRetentionDays
        RetainLogs: !Ref RetainLogs

  Cluster:
    Type: AWS::EKS::Cluster
    DependsOn: InstanceProfileWait
    Properties:
      Name: !Sub "${ProjectName}-${AWS::Region}"
      Version: !Ref KubernetesVersion
      RoleArn: !GetAtt ClusterRole.Arn
      AccessConfig: {AuthenticationMode: API, BootstrapClusterCreatorAdminPermissions: false}
      BootstrapSelfManagedAddons: false
      ComputeConfig: {Enabled: true, NodePools: [system, general-purpose], NodeRoleArn: !GetAtt NodeRole.Arn}
      KubernetesNetworkConfig:
        ElasticLoadBalancing: {Enabled: true}
      StorageConfig:
        BlockStorage: {Enabled: true}
      ResourcesVpcConfig:
        SubnetIds: !Ref SubnetIds
        EndpointPrivateAccess: true
        EndpointPublicAccess: !If [IsPublic, true, false]
        PublicAccessCidrs: !If [IsPublic, !Ref PublicAccessCidrs, !Ref AWS::NoValue]
      EncryptionConfig:
        - Provider: {KeyArn: !GetAtt SecretsKey.Arn}
          Resources: [secrets]
      Logging:
        ClusterLogging:
          EnabledTypes: [Type: api, Type: audit, Type: authenticator, Type: controllerManager, Type: scheduler]

  OidcProvider:
    Type: AWS::IAM::OIDCProvider
    Properties:
      Url: !GetAtt Cluster.OpenIdConnectIssuerUrl
      ClientIdList: [sts.amazonaws.com]

  AdminAccess:
    Type: AWS::EKS::AccessEntry
    Condition: HasAdmin
    Properties:
      ClusterName: !Ref Cluster
      PrincipalArn: !Ref AdminRoleArn
      AccessPolicies:
        - PolicyArn: !Sub "arn:${AWS::Partition}:eks::aws:cluster-access-policy/AmazonEKSClusterAdminPolicy"
          AccessScope: {Type: cluster}

  # Outbound traffic is open: the functions fetch charts from wherever the catalog says.
  FunctionSecurityGroup:
    Type: AWS::EC2::SecurityGroup
    Properties:
      GroupName: !Sub "${ProjectName}-functions-sg-${AWS::Region}"
      GroupDescription: Functions that call the Kubernetes API
      VpcId: !Ref VpcId

  FunctionsToApi:
    Type: AWS::EC2::SecurityGroupIngress
    Properties:
      Description: Kubernetes API from the functions
      GroupId: !GetAtt Cluster.ClusterSecurityGroupId
      SourceSecurityGroupId: !Ref FunctionSecurityGroup
      IpProtocol: tcp
      FromPort: 443
      ToPort: 443

  VpcToApi:
    Type: AWS::EC2::SecurityGroupIngress
    Properties:
      Description: Kubernetes API from the VPC, for bastions and tunnels
      GroupId: !GetAtt Cluster.ClusterSecurityGroupId
      CidrIp: !Ref VpcCidr
      IpProtocol: tcp
      FromPort: 443
      ToPort: 443

Outputs:
  ClusterName: {Value: !Ref Cluster}
  ClusterArn: {Value: !GetAtt Cluster.Arn}
  ClusterEndpoint: {Value: !GetAtt Cluster.Endpoint}
  ClusterSecurityGroupId: {Value: !GetAtt Cluster.ClusterSecurityGroupId}
  FunctionSecurityGroupId: {Value: !Ref FunctionSecurityGroup}
  OidcIssuer: {Value: !Select [1, !Split ["//", !GetAtt Cluster.OpenIdConnectIssuerUrl]]}
