AWSTemplateFormatVersion: "2010-09-09"
Description: gco cluster - an EKS Auto Mode cluster with its roles and a bound object

Parameters:
  ProviderStack:
    Type: String
    Default: gco-provider
    Description: The stack made from sam/template.yaml, with EnableClusterProvider and ManageClusterRoles true.
  ClusterName:
    Type: String
    Default: ""
    Description: Leave empty for a generated name.
  SubnetIds:
    Type: CommaDelimitedList
    Description: At least two subnets, in different zones.
  Version:
    Type: String
    Default: ""
    Description: Empty gives a new cluster EKS's default, and leaves an existing one as it is. An upgrade goes through every minor version on the way.
  UpgradeCheck:
    Type: String
    Default: "false"
    AllowedValues: ["true", "false"]
    Description: Refuse a new Version that one of the cluster's Helm releases would not survive.
  LogTypes:
    Type: CommaDelimitedList
    Default: audit
    Description: Any of api, audit, authenticator, controllerManager and scheduler.
  EndpointPublicAccess:
    Type: String
    Default: "true"
    AllowedValues: ["true", "false"]
    Description: Without it, the provider's function must run in the cluster's VPC.
  EndpointPrivateAccess:
    Type: String
    Default: "true"
    AllowedValues: ["true", "false"]
  PublicAccessCidrs:
    Type: CommaDelimitedList
    Default: 0.0.0.0/0
    Description: Must admit the provider's function, which applies the bound object.
  Environment:
    Type: String
    Default: dev
    AllowedPattern: "[A-Za-z0-9-]+"
    Description: Becomes a tag, and a key of the bound ConfigMap.
  AdminRoleArn:
    Type: String
    Default: ""
    Description: A role to make cluster administrator. Otherwise only the provider's function is one.
  ClusterDeletionPolicy:
    Type: String
    Default: Delete
    AllowedValues: [Delete, Retain]

Conditions:
  HasVersion: !Not [!Equals [!Ref Version, ""]]
  # Left out when off, since an older provider refuses a property that it does not know.
  ChecksUpgrades: !Equals [!Ref UpgradeCheck, "true"]
  HasAdmin: !Not [!Equals [!Ref AdminRoleArn, ""]]

Resources:
  Cluster:
    Type: Custom::EksCluster
    Properties:
      ServiceToken: {Fn::ImportValue: !Sub "${ProviderStack}-ClusterServiceToken"}
      ClusterName: !Ref ClusterName
      Compute: auto
      Version: !If [HasVersion, !Ref Version, !Ref AWS::NoValue]
      UpgradeCheck: !If [ChecksUpgrades, true, !Ref AWS::NoValue]
      ResourcesVpcConfig:
        SubnetIds: !Ref SubnetIds
        EndpointPublicAccess: !Ref EndpointPublicAccess
        EndpointPrivateAccess: !Ref EndpointPrivateAccess
        PublicAccessCidrs: !Ref PublicAccessCidrs
      Logging:
        ClusterLogging:
          - {Types: !Ref LogTypes, Enabled: true}
      Tags:
        environment: !Ref Environment
      DeletionPolicy: !Ref ClusterDeletionPolicy
      KubernetesObjects: !Sub |
        apiVersion: v1
        kind: ConfigMap
        metadata:
          name: cluster-identity
          namespace: kube-system
        data:
          stack: "${AWS::StackName}"
          region: "${AWS::Region}"
          environment: "${Environment}"

  Admin:
    Type: AWS::EKS::AccessEntry
    Condition: HasAdmin
    Properties:
      ClusterName: !Ref Cluster
      PrincipalArn: !Ref AdminRoleArn
      AccessPolicies:
        - PolicyArn: !Sub "arn:${AWS::Partition}:eks::aws:cluster-access-policy/AmazonEKSClusterAdminPolicy"
          AccessScope: {Type: cluster}

Outputs:
  ClusterName:
    Value: !Ref Cluster
  ClusterArn:
    Value: !GetAtt Cluster.ClusterArn
  Endpoint:
    Value: !GetAtt Cluster.Endpoint
  Version:
    Description: The running version, which a rollback never lowers.
    Value: !GetAtt Cluster.Version
  OidcIssuer:
    Value: !GetAtt Cluster.OidcIssuer
  ClusterSecurityGroupId:
    Value: !GetAtt Cluster.ResourcesVpcConfig.ClusterSecurityGroupId
  NodeRoleName:
    Value: !GetAtt Cluster.ManagedNodeRoleName
  ValidationMessages:
    Value: !GetAtt Cluster.ValidationMessages
