AWSTemplateFormatVersion: "2010-09-09"
Transform: AWS::Serverless-2016-10-31
Description: gco provider - the function that serves Custom::EksCluster

Parameters:
  NamePrefix:
    Type: String
  StateBucket:
    Type: String
  WaiterArn:
    Type: String
  Architecture:
    Type: String
    Default: x86_64
    AllowedValues: [x86_64, arm64]
  LogRetentionDays:
    Type: Number
    Default: 90
  RetainLogs:
    Type: String
    Default: "false"
    AllowedValues: ["true", "false"]
    Description: Keep the log groups when the stack is deleted.
  SubnetIds:
    Type: CommaDelimitedList
    Default: ""
    Description: Needed only to apply bound objects through a private endpoint.
  SecurityGroupIds:
    Type: CommaDelimitedList
    Default: ""
  ManageClusterRoles:
    Type: String
    Default: "false"
    AllowedValues: ["true", "false"]
    Description: Lets the function make, pass and delete the roles named gco-eks-*, which Compute auto needs.
  PassableRoleArns:
    Type: CommaDelimitedList
    Default: ""
    Description: Roles of your own that may be given as RoleArn or NodeRoleArn. Wildcards are allowed.
  RolePermissionsBoundary:
    Type: String
    Default: ""
    Description: Policy ARN to set as the permissions boundary of the roles that the function makes.
  CustomLambdaRole:
    Type: String
    Default: ""
    Description: ARN of a role to run the function as, in place of the one made here.
  AdditionalIamPolicies:
    Type: CommaDelimitedList
    Default: ""
    Description: Managed policy ARNs to attach to the role made here.

Conditions:
  RetainsLogs: !Equals [!Ref RetainLogs, "true"]
  MakesRole: !Equals [!Ref CustomLambdaRole, ""]
  ManagesRoles: !Equals [!Ref ManageClusterRoles, "true"]
  PassesRoles: !Not [!Equals [!Join ["", !Ref PassableRoleArns], ""]]
  HasAdditionalPolicies: !Not [!Equals [!Join ["", !Ref AdditionalIamPolicies], ""]]
  InVpc: !Not [!Equals [!Join ["", !Ref SubnetIds], ""]]

Resources:
  Logs:
    Type: AWS::Logs::LogGroup
    DeletionPolicy: !If [RetainsLogs, Retain, Delete]
    UpdateReplacePolicy: !If [RetainsLogs, Retain, Delete]
    Metadata:
      checkov:
        skip:
          - {id: CKV_AWS_158, comment: "CloudWatch's own key is enough, as no secret is logged."}
    Properties:
      RetentionInDays: !Ref LogRetentionDays

  Role:
    Type: AWS::IAM::Role
    Condition: MakesRole
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Action: sts:AssumeRole, Principal: {Service: lambda.amazonaws.com}}
      ManagedPolicyArns: !If [HasAdditionalPolicies, !Ref AdditionalIamPolicies, !Ref AWS::NoValue]
      Policies:
        - PolicyName: run
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - {Effect: Allow, Action: [logs:CreateLogStream, logs:PutLogEvents], Resource: !GetAtt Logs.Arn}
              - {Effect: Allow, Action: [xray:PutTraceSegments, xray:PutTelemetryRecords], Resource: "*"}
              - {Effect: Allow, Action: states:StartExecution, Resource: !Ref WaiterArn}
              - Effect: Allow
                Action: [s3:GetObject, s3:PutObject, s3:DeleteObject, s3:DeleteObjectVersion]
                Resource: !Sub "arn:${AWS::Partition}:s3:::${StateBucket}/pending/*"
              - Effect: Allow
                Action: [s3:ListBucket, s3:ListBucketVersions]
                Resource: !Sub "arn:${AWS::Partition}:s3:::${StateBucket}"
              # For a stack's tags, and to tell whether it is rolling back.
              - Effect: Allow
                Action: [cloudformation:DescribeStacks, cloudformation:DescribeStackEvents]
                Resource: !Sub "arn:${AWS::Partition}:cloudformation:${AWS::Region}:${AWS::AccountId}:stack/*"
              # Lambda deletes its interfaces with this role after the function has left the VPC.
              - Effect: Allow
                Action: [ec2:DeleteNetworkInterface, ec2:DescribeNetworkInterfaces]
                Resource: "*"
                Condition:
                  "Null": {lambda:SourceFunctionArn: "true"}
              - !If
                - InVpc
                - Effect: Allow
                  Action:
                    - ec2:AssignPrivateIpAddresses
                    - ec2:CreateNetworkInterface
                    - ec2:DeleteNetworkInterface
                    - ec2:DescribeNetworkInterfaces
                    - ec2:DescribeSubnets
                    - ec2:UnassignPrivateIpAddresses
                  Resource: "*"
                - !Ref AWS::NoValue
        - PolicyName: manage-clusters
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              # These take no resource. AWS's own cluster resource asks for the two reads.
              - {Effect: Allow, Action: [eks:CreateCluster, ec2:DescribeSubnets, ec2:DescribeVpcs], Resource: "*"}
              - Effect: Allow
                Action:
                  - eks:DeleteCluster
                  - eks:DescribeCluster
                  - eks:DescribeUpdate
                  - eks:TagResource
                  - eks:UntagResource
                  - eks:UpdateClusterConfig
                  - eks:UpdateClusterVersion
                Resource: !Sub "arn:${AWS::Partition}:eks:${AWS::Region}:${AWS::AccountId}:cluster/*"
              # For Auto Mode, EKS gives the node role an access entry on the caller's behalf.
              - Effect: Allow
                Action: eks:CreateAccessEntry
                Resource: !Sub "arn:${AWS::Partition}:eks:${AWS::Region}:${AWS::AccountId}:cluster/*"
              - Effect: Allow
                Action: eks:AssociateAccessPolicy
                Resource: !Sub "arn:${AWS::Partition}:eks:${AWS::Region}:${AWS::AccountId}:access-entry/*"
                Condition:
                  StringEquals:
                    eks:policyArn: !Sub "arn:${AWS::Partition}:eks::aws:cluster-access-policy/AmazonEKSAutoNodePolicy"
              # An account's first cluster makes EKS's own service-linked role.
              - Effect: Allow
                Action: iam:CreateServiceLinkedRole
                Resource: !Sub "arn:${AWS::Partition}:iam::${AWS::AccountId}:role/aws-service-role/eks.amazonaws.com/*"
                Condition:
                  StringEquals: {iam:AWSServiceName: eks.amazonaws.com}
              - !If
                - PassesRoles
                - Effect: Allow
                  Action: [iam:GetRole, iam:ListAttachedRolePolicies, iam:PassRole]
                  Resource: !Ref PassableRoleArns
                - !Ref AWS::NoValue
        - !If
          - ManagesRoles
          - PolicyName: manage-own-roles
            PolicyDocument:
              Version: "2012-10-17"
              Statement:
                - Effect: Allow
                  Action:
                    - iam:CreateRole
                    - iam:DeleteRole
                    - iam:DeleteRolePolicy
                    - iam:DetachRolePolicy
                    - iam:GetRole
                    - iam:ListAttachedRolePolicies
                    - iam:ListRolePolicies
                    - iam:PassRole
                    - iam:TagRole
                    - iam:UntagRole
                  Resource: !Sub "arn:${AWS::Partition}:iam::${AWS::AccountId}:role/gco-eks-*"
                # With no other policy and no inline one, such a role can never be made an administrator.
                - Effect: Allow
                  Action: iam:AttachRolePolicy
                  Resource: !Sub "arn:${AWS::Partition}:iam::${AWS::AccountId}:role/gco-eks-*"
                  Condition:
                    ArnEquals:
                      iam:PolicyARN:
                        - !Sub "arn:${AWS::Partition}:iam::aws:policy/AmazonEC2ContainerRegistryPullOnly"
                        - !Sub "arn:${AWS::Partition}:iam::aws:policy/AmazonEKSBlockStoragePolicy"
                        - !Sub "arn:${AWS::Partition}:iam::aws:policy/AmazonEKSClusterPolicy"
                        - !Sub "arn:${AWS::Partition}:iam::aws:policy/AmazonEKSComputePolicy"
                        - !Sub "arn:${AWS::Partition}:iam::aws:policy/AmazonEKSLoadBalancingPolicy"
                        - !Sub "arn:${AWS::Partition}:iam::aws:policy/AmazonEKSNetworkingPolicy"
                        - !Sub "arn:${AWS::Partition}:iam::aws:policy/AmazonEKSWorkerNodeMinimalPolicy"
          - !Ref AWS::NoValue

  Function:
    Type: AWS::Serverless::Function
    Metadata:
      checkov:
        skip:
          - {id: CKV_AWS_115, comment: "Reserving concurrency fails in an account with a low quota, and a cap would delay answers."}
          - {id: CKV_AWS_116, comment: "Its caller learns of a failure, and a queue would keep signed response URLs."}
          - {id: CKV_AWS_173, comment: "The variables hold no secret."}
    Properties:
      FunctionName: !Sub "${NamePrefix}-eks-cluster"
      Description: Creates, updates and deletes EKS clusters for Custom::EksCluster
      CodeUri: ../target/functions/eks-cluster.zip
      Runtime: provided.al2023
      Handler: bootstrap
      Architectures: [!Ref Architecture]
      MemorySize: 256
      Timeout: 300
      Tracing: Active
      # CloudFormation waits an hour at most. Lambda would deliver a throttled event for six.
      EventInvokeConfig: {MaximumEventAgeInSeconds: 3600}
      Role: !If [MakesRole, !GetAtt Role.Arn, !Ref CustomLambdaRole]
      LoggingConfig: {LogGroup: !Ref Logs}
      VpcConfig: !If [InVpc, {SubnetIds: !Ref SubnetIds, SecurityGroupIds: !Ref SecurityGroupIds}, !Ref AWS::NoValue]
      Environment:
        Variables:
          STATE_BUCKET: !Ref StateBucket
          WAITER_STATE_MACHINE_ARN: !Ref WaiterArn
          ROLE_PERMISSIONS_BOUNDARY: !Ref RolePermissionsBoundary

Outputs:
  ServiceToken:
    Value: !GetAtt Function.Arn
  LogGroupArn:
    Value: !GetAtt Logs.Arn
  RoleArn:
    Description: The role that creates clusters, and so becomes their first administrator.
    Value: !If [MakesRole, !GetAtt Role.Arn, !Ref CustomLambdaRole]
