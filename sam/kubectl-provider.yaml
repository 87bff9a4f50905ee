AWSTemplateFormatVersion: "2010-09-09"
Description: gco kubectl provider - manifests, charts, patches and object values as custom resources

Parameters:
  NamePrefix:
    Type: String
    Description: Start of the function's name, by which the waiter may invoke it.
  StateBucket:
    Type: String
    Description: Bucket that holds pending requests.
  WaiterArn:
    Type: String
    Description: State machine that continues requests which outlast an invocation.
  ClusterName:
    Type: String
    Default: ""
    Description: EKS cluster on which to give the function's role an access entry. Leave empty to make it yourself.
  SubnetIds:
    Type: CommaDelimitedList
    Default: ""
    Description: Private subnets for the function. Leave empty for a public endpoint.
  SecurityGroupIds:
    Type: CommaDelimitedList
    Default: ""
    Description: Security groups for the function. Required with SubnetIds.
  Architecture:
    Type: String
    Default: x86_64
    AllowedValues: [x86_64, arm64]
  LogRetentionDays:
    Type: Number
    Default: 30
  RetainLogs:
    Type: String
    Default: "false"
    AllowedValues: ["true", "false"]
    Description: Keep the log groups when the stack is deleted.
  ChartMirror:
    Type: String
    Default: ""
    Description: Chart repository (https or s3) that replaces every chart's address.
  MemorySize:
    Type: Number
    Default: 512
    MinValue: 128
    MaxValue: 10240
  ExtraEnvironment:
    Type: String
    Default: ""
    AllowedPattern: "([A-Za-z_][A-Za-z0-9_]*=[^;]*;?)*"
    ConstraintDescription: must be NAME=value pairs, separated by semicolons
    Description: Variables such as HTTPS_PROXY=http://proxy:3128;NO_PROXY=a.example,b.example.
  RoleArn:
    Type: String
    Default: ""
    Description: A role of your own for the function, which gets no access entry. Attach the PolicyArn output to it.
  AdditionalIamPolicies:
    Type: CommaDelimitedList
    Default: ""
    Description: Managed policy ARNs for the role that this stack makes.
  AssumableRoleArns:
    Type: CommaDelimitedList
    Default: ""
    Description: Roles that resources may name in RoleArn. Wildcards are allowed.
  SecretPrefix:
    Type: String
    Default: gco/
    Description: Secret references may read the secrets named PREFIX* and the parameters named /PREFIX*.

Rules:
  SubnetsNeedASecurityGroup:
    RuleCondition: !Not [Fn::EachMemberEquals: [!Ref SubnetIds, ""]]
    Assertions:
      - Assert: !Not [Fn::EachMemberEquals: [!Ref SecurityGroupIds, ""]]
        AssertDescription: SubnetIds needs SecurityGroupIds; name a group that may reach the cluster's API on port 443.

Conditions:
  RetainsLogs: !Equals [!Ref RetainLogs, "true"]
  MakesRole: !Equals [!Ref RoleArn, ""]
  MakesAccessEntry: !And [!Condition MakesRole, !Not [!Equals [!Ref ClusterName, ""]]]
  InVpc: !Not [!Equals [!Join ["", !Ref SubnetIds], ""]]
  HasAdditionalPolicies: !Not [!Equals [!Join ["", !Ref AdditionalIamPolicies], ""]]
  AssumesRoles: !Not [!Equals [!Join ["", !Ref AssumableRoleArns], ""]]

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

  Policy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Sid: FindClusters
            Effect: Allow
            Action: eks:DescribeCluster
            Resource: !Sub "arn:${AWS::Partition}:eks:${AWS::Region}:${AWS::AccountId}:cluster/*"
          - Sid: RecogniseRollbacks
            Effect: Allow
            Action: [cloudformation:DescribeStacks, cloudformation:DescribeStackEvents]
            Resource: !Sub "arn:${AWS::Partition}:cloudformation:${AWS::Region}:${AWS::AccountId}:stack/*"
          - Sid: Wait
            Effect: Allow
            Action: [states:StartExecution, s3:ListBucket, s3:GetObject, s3:PutObject, s3:DeleteObject]
            Resource:
              - !Ref WaiterArn
              - !Sub "arn:${AWS::Partition}:s3:::${StateBucket}"
              - !Sub "arn:${AWS::Partition}:s3:::${StateBucket}/pending/*"
          - Sid: ResolveReferences
            Effect: Allow
            Action: [secretsmanager:GetSecretValue, ssm:GetParameter]
            Resource:
              - !Sub "arn:${AWS::Partition}:secretsmanager:*:${AWS::AccountId}:secret:${SecretPrefix}*"
              - !Sub "arn:${AWS::Partition}:ssm:*:${AWS::AccountId}:parameter/${SecretPrefix}*"
          - Sid: PullCharts
            Effect: Allow
            Action: [ecr:BatchGetImage, ecr:GetDownloadUrlForLayer, ecr:ListImages]
            Resource: !Sub "arn:${AWS::Partition}:ecr:*:*:repository/*"
          - Sid: ReadMirror
            Effect: Allow
            Action: s3:GetObject
            Resource: !Sub "arn:${AWS::Partition}:s3:::${StateBucket}/mirror/*"
          - Sid: Log
            Effect: Allow
            Action: [logs:CreateLogStream, logs:PutLogEvents]
            Resource: !GetAtt Logs.Arn
          - Sid: CallsThatTakeNoResource
            Effect: Allow
            Action: [ecr:GetAuthorizationToken, xray:PutTraceSegments, xray:PutTelemetryRecords]
            Resource: "*"
          # Lambda deletes its interfaces with this role after the function has left the VPC. The code itself cannot.
          - Effect: Allow
            Action: [ec2:DeleteNetworkInterface, ec2:DescribeNetworkInterfaces]
            Resource: "*"
            Condition:
              "Null": {lambda:SourceFunctionArn: "true"}
          - !If
            - AssumesRoles
            - {Sid: ActAsRoleArn, Effect: Allow, Action: sts:AssumeRole, Resource: !Ref AssumableRoleArns}
            - !Ref AWS::NoValue

  Role:
    Type: AWS::IAM::Role
    Condition: MakesRole
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: sts:AssumeRole}
      ManagedPolicyArns: !If
        - HasAdditionalPolicies
        - !Split [",", !Join [",", [!Ref Policy, !Join [",", !Ref AdditionalIamPolicies]]]]
        - [!Ref Policy]
      Policies: !If
        - InVpc
        - - PolicyName: join-the-vpc
            PolicyDocument:
              Version: "2012-10-17"
              Statement:
                - Effect: Allow
                  Resource: "*"
                  Action: [ec2:CreateNetworkInterface, ec2:DeleteNetworkInterface, ec2:DescribeNetworkInterfaces,
                           ec2:DescribeSubnets, ec2:AssignPrivateIpAddresses, ec2:UnassignPrivateIpAddresses]
        - !Ref AWS::NoValue

  AccessEntry:
    Type: AWS::EKS::AccessEntry
    Condition: MakesAccessEntry
    Properties:
      ClusterName: !Ref ClusterName
      PrincipalArn: !GetAtt Role.Arn
      AccessPolicies:
        - PolicyArn: !Sub "arn:${AWS::Partition}:eks::aws:cluster-access-policy/AmazonEKSClusterAdminPolicy"
          AccessScope: {Type: cluster}

  # A plain function, because the SAM transform fixes a parameter's value into a conditional Role.
  Function:
    Type: AWS::Lambda::Function
    Metadata:
      cfn-lint: {config: {ignore_checks: [W3002]}} # `sam deploy` uploads the code
      checkov:
        skip:
          - {id: CKV_AWS_115, comment: "Reserving concurrency fails in an account with a low quota, and a cap would delay answers."}
          - {id: CKV_AWS_116, comment: "Its caller learns of a failure, and a queue would keep signed response URLs."}
          - {id: CKV_AWS_173, comment: "The variables hold no secret."}
    Properties:
      FunctionName: !Sub "${NamePrefix}-kubectl-provider"
      Description: Serves Kubernetes objects, charts, patches and values as custom resources
      Code: ../target/functions/kubectl-provider.zip
      Runtime: provided.al2023
      Handler: bootstrap
      Architectures: [!Ref Architecture]
      MemorySize: !Ref MemorySize
      Timeout: 900
      TracingConfig: {Mode: Active}
      Role: !If [MakesRole, !GetAtt Role.Arn, !Ref RoleArn]
      LoggingConfig: {LogGroup: !Ref Logs}
      VpcConfig: !If [InVpc, {SubnetIds: !Ref SubnetIds, SecurityGroupIds: !Ref SecurityGroupIds}, !Ref AWS::NoValue]
      Environment:
        Variables:
          STATE_BUCKET: !Ref StateBucket
          WAITER_STATE_MACHINE_ARN: !Ref WaiterArn
          FUNCTION_ROLE_ARN: !If [MakesRole, !GetAtt Role.Arn, !Ref RoleArn]
          EXTRA_ENVIRONMENT: !Ref ExtraEnvironment
          CHART_MIRROR: !Ref ChartMirror

  # CloudFormation waits an hour at most. Lambda would deliver a throttled event for six.
  EventAge:
    Type: AWS::Lambda::EventInvokeConfig
    Properties:
      FunctionName: !Ref Function
      Qualifier: $LATEST
      MaximumEventAgeInSeconds: 3600

Outputs:
  ServiceToken:
    Value: !GetAtt Function.Arn
  RoleArn:
    Value: !If [MakesRole, !GetAtt Role.Arn, !Ref RoleArn]
  PolicyArn:
    Description: What a role of your own needs, apart from VPC access and an access entry
    Value: !Ref Policy
  LogGroup:
    Value: !Ref Logs
