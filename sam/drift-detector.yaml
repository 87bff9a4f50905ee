AWSTemplateFormatVersion: "2010-09-09"
Transform: AWS::Serverless-2016-10-31
Description: gco drift detector - compares stacks and add-ons with what was deployed, on a schedule

Parameters:
  NamePrefix:
    Type: String
    Description: Start of the function's name, and of the convergence machine's.
  StateBucket:
    Type: String
    Description: The provider's bucket, which holds each project's input and bundle.
  StackName:
    Type: String
    Description: Name or id of the stack to check, with its nested stacks.
  ProjectName:
    Type: String
    Default: gco
    Description: Project whose releases and manifests to check. Empty checks the stack alone.
  ScheduleHours:
    Type: Number
    Default: 24
    MinValue: 1
  Repair:
    Type: String
    Default: "false"
    AllowedValues: ["true", "false"]
    Description: Start a run when the cluster has drifted.
  ClusterName:
    Type: String
    Default: ""
    Description: EKS cluster on which to give the function read access. Leave empty to give it yourself.
  SubnetIds:
    Type: CommaDelimitedList
    Default: ""
  SecurityGroupIds:
    Type: CommaDelimitedList
    Default: ""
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
    Description: Keep the log group when the stack is deleted.

Conditions:
  RetainsLogs: !Equals [!Ref RetainLogs, "true"]
  HasCluster: !Not [!Equals [!Ref ClusterName, ""]]
  InVpc: !Not [!Equals [!Select [0, !Ref SubnetIds], ""]]
  Hourly: !Equals [!Ref ScheduleHours, "1"]
  Repairs: !Equals [!Ref Repair, "true"]

Resources:
  # A key of our own, because CloudWatch may not publish through the one that AWS manages.
  TopicKey:
    Type: AWS::KMS::Key
    Properties:
      Description: !Sub "Encrypts the drift alerts of ${NamePrefix}"
      EnableKeyRotation: true
      KeyPolicy:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal: {AWS: !Sub "arn:${AWS::Partition}:iam::${AWS::AccountId}:root"}
            Action: kms:*
            Resource: "*"
          - Effect: Allow
            Principal: {Service: cloudwatch.amazonaws.com}
            Action: [kms:Decrypt, kms:GenerateDataKey*]
            Resource: "*"

  Topic:
    Type: AWS::SNS::Topic
    Properties:
      TopicName: !Sub "${NamePrefix}-drift"
      DisplayName: gco drift alerts
      KmsMasterKeyId: !GetAtt TopicKey.Arn

  # Takes both the events that EventBridge could not deliver and those on which the function failed.
  DeadLetters:
    Type: AWS::SQS::Queue
    Metadata:
      checkov:
        skip:
          - {id: CKV_AWS_27, comment: "It is encrypted by SQS's own key, which the check does not recognise."}
    Properties:
      QueueName: !Sub "${NamePrefix}-drift-dlq"
      MessageRetentionPeriod: 1209600
      SqsManagedSseEnabled: true

  DeadLettersPolicy:
    Type: AWS::SQS::QueuePolicy
    Properties:
      Queues: [!Ref DeadLetters]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal: {Service: events.amazonaws.com}
            Action: sqs:SendMessage
            Resource: !GetAtt DeadLetters.Arn
            Condition:
              ArnEquals: {aws:SourceArn: !GetAtt Schedule.Arn}
          - Effect: Deny
            Principal: "*"
            Action: sqs:*
            Resource: !GetAtt DeadLetters.Arn
            Condition:
              Bool: {aws:SecureTransport: "false"}

  DeadLettersAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: A drift check did not run, or could not send its report. Purge the queue once that is fixed.
      Namespace: AWS/SQS
      MetricName: ApproximateNumberOfMessagesVisible
      Dimensions:
        - {Name: QueueName, Value: !GetAtt DeadLetters.QueueName}
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 1
      Threshold: 1
      ComparisonOperator: GreaterThanOrEqualToThreshold
      TreatMissingData: notBreaching
      AlarmActions: [!Ref Topic]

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
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: sts:AssumeRole}
      ManagedPolicyArns: !If
        - InVpc
        - [!Sub "arn:${AWS::Partition}:iam::aws:policy/service-role/AWSLambdaVPCAccessExecutionRole"]
        - !Ref AWS::NoValue
      Policies:
        - PolicyName: check-and-report
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [logs:CreateLogStream, logs:PutLogEvents, sns:Publish, sqs:SendMessage]
                Resource: [!GetAtt Logs.Arn, !Ref Topic, !GetAtt DeadLetters.Arn]
              - Effect: Allow
                Action: [kms:Decrypt, kms:GenerateDataKey]
                Resource: !GetAtt TopicKey.Arn
              - Effect: Allow
                Action:
                  - cloudformation:DescribeStackResourceDrifts
                  - cloudformation:DescribeStacks
                  - cloudformation:DetectStackDrift
                  - cloudformation:DetectStackResourceDrift
                  - cloudformation:GetStackPolicy
                  - cloudformation:GetTemplate
                  - cloudformation:ListStackResources
                Resource: !Sub "arn:${AWS::Partition}:cloudformation:${AWS::Region}:${AWS::AccountId}:stack/*"
              - Effect: Allow
                Action: [ssm:GetParameter, ssm:GetParameters, ssm:GetParametersByPath]
                Resource:
                  - !Sub "arn:${AWS::Partition}:ssm:${AWS::Region}:${AWS::AccountId}:parameter/*/addons/*"
                  - !Sub "arn:${AWS::Partition}:ssm:${AWS::Region}:${AWS::AccountId}:parameter/${ProjectName}/*-endpoint-${AWS::Region}"
                  - !Sub "arn:${AWS::Partition}:ssm:${AWS::Region}:${AWS::AccountId}:parameter/${ProjectName}/regional-shared-bucket/*"
              - Effect: Allow
                Action: [s3:GetObject, s3:ListBucket]
                Resource:
                  - !Sub "arn:${AWS::Partition}:s3:::${StateBucket}"
                  - !Sub "arn:${AWS::Partition}:s3:::${StateBucket}/addons/*"
                  - !Sub "arn:${AWS::Partition}:s3:::${StateBucket}/bundles/*"
              - Effect: Allow
                Action: states:DescribeExecution
                Resource: !Sub "arn:${AWS::Partition}:states:${AWS::Region}:${AWS::AccountId}:execution:${NamePrefix}-converge:*"
              - !If
                - Repairs
                - Effect: Allow
                  Action: states:StartExecution
                  Resource: !Sub "arn:${AWS::Partition}:states:${AWS::Region}:${AWS::AccountId}:stateMachine:${NamePrefix}-converge"
                - !Ref AWS::NoValue
              # Lambda deletes its interfaces with this role after the function has left the VPC. The code itself cannot.
              - Effect: Allow
                Action: [ec2:DeleteNetworkInterface, ec2:DescribeNetworkInterfaces]
                Resource: "*"
                Condition:
                  "Null": {lambda:SourceFunctionArn: "true"}
              - Sid: CallsThatTakeNoResource
                Effect: Allow
                Action:
                  - cloudformation:BatchDescribeTypeConfigurations
                  - cloudformation:DescribeStackDriftDetectionStatus
                  - xray:PutTelemetryRecords
                  - xray:PutTraceSegments
                Resource: "*"
        # CloudFormation reads each resource with the caller's rights. These cover the settings of the types in
        # gco's own templates, and no stored data.
        - PolicyName: read-settings
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Resource: "*"
                Action: [
                  cloudwatch:DescribeAlarms, cloudwatch:ListTagsForResource,
                  ec2:DescribeAccountAttributes, ec2:DescribeAvailabilityZones, ec2:DescribeVpnGateways,
                  ec2:DescribeAddresses, ec2:DescribeFlowLogs, ec2:DescribeInternetGateways, ec2:DescribeNatGateways,
                  ec2:DescribeNetworkAcls, ec2:DescribeNetworkInterfaces, ec2:DescribeRouteTables,
                  ec2:DescribeSecurityGroup*, ec2:DescribeSubnets, ec2:DescribeVpc*,
                  ecr:DescribeRepositories, ecr:GetLifecyclePolicy, ecr:GetRepositoryPolicy, ecr:ListTagsForResource,
                  eks:Describe*, eks:List*,
                  elasticache:DescribeServerlessCaches, elasticache:ListTagsForResource,
                  elasticfilesystem:Describe*, elasticfilesystem:ListTagsForResource,
                  events:DescribeRule, events:ListTagsForResource, events:ListTargetsByRule,
                  fsx:DescribeFileSystems,
                  iam:GetOpenIDConnectProvider, iam:GetPolicy, iam:GetPolicyVersion, iam:GetRole, iam:GetRolePolicy,
                  iam:ListAttachedRolePolicies, iam:ListEntitiesForPolicy, iam:ListRolePolicies,
                  kms:DescribeKey, kms:GetKeyPolicy, kms:GetKeyRotationStatus, kms:ListResourceTags,
                  lambda:GetFunction*, lambda:GetPolicy, lambda:GetRuntimeManagementConfig, lambda:ListTags,
                  logs:Describe*, logs:GetDataProtectionPolicy, logs:ListTagsForResource,
                  rds:DescribeDB*, rds:ListTagsForResource,
                  s3:GetBucket*, s3:Get*Configuration, s3:ListTagsForResource,
                  sns:GetDataProtectionPolicy, sns:GetTopicAttributes, sns:ListSubscriptionsByTopic, sns:ListTagsForResource,
                  sqs:GetQueueAttributes, sqs:ListQueueTags,
                  ssm:DescribeParameters, ssm:ListTagsForResource,
                  states:DescribeStateMachine, states:ListTagsForResource,
                  vpc-lattice:DescribeServiceNetworkVpcEndpointAssociation]
              # A bucket's read handler needs this, and buckets' names are generated. It shows keys, but no content.
              - Effect: Allow
                Action: s3:ListBucket
                Resource: !Sub "arn:${AWS::Partition}:s3:::*"
                Condition:
                  StringEquals: {s3:ResourceAccount: !Ref AWS::AccountId}

  # Helm keeps its records in Secrets, which the plain view policy leaves out.
  AccessEntry:
    Type: AWS::EKS::AccessEntry
    Condition: HasCluster
    Properties:
      ClusterName: !Ref ClusterName
      PrincipalArn: !GetAtt Role.Arn
      AccessPolicies:
        - PolicyArn: !Sub "arn:${AWS::Partition}:eks::aws:cluster-access-policy/AmazonEKSAdminViewPolicy"
          AccessScope: {Type: cluster}

  Function:
    Type: AWS::Serverless::Function
    Metadata:
      checkov:
        skip:
          - {id: CKV_AWS_115, comment: "It runs on a schedule, and reserving concurrency fails in an account with a low quota."}
          - {id: CKV_AWS_173, comment: "The variables hold no secret."}
    Properties:
      FunctionName: !Sub "${NamePrefix}-drift-detector"
      Description: Reports drift of the stack and of the add-ons in the cluster
      CodeUri: ../target/functions/drift-detector.zip
      Runtime: provided.al2023
      Handler: bootstrap
      Architectures: [!Ref Architecture]
      MemorySize: 512
      Timeout: 840
      Tracing: Active
      # An older event would overlap the next check on the shortest schedule. It goes to the dead-letter queue instead.
      EventInvokeConfig: {MaximumEventAgeInSeconds: 3600}
      Role: !GetAtt Role.Arn
      DeadLetterQueue: {Type: SQS, TargetArn: !GetAtt DeadLetters.Arn}
      LoggingConfig: {LogGroup: !Ref Logs}
      VpcConfig: !If [InVpc, {SubnetIds: !Ref SubnetIds, SecurityGroupIds: !Ref SecurityGroupIds}, !Ref AWS::NoValue]
      Environment:
        Variables:
          TOPIC_ARN: !Ref Topic
          STACK_NAME: !Ref StackName
          PROJECT_NAME: !Ref ProjectName
          REPAIR: !Ref Repair

  Schedule:
    Type: AWS::Events::Rule
    Properties:
      Name: !Sub "${NamePrefix}-drift"
      ScheduleExpression: !If [Hourly, rate(1 hour), !Sub "rate(${ScheduleHours} hours)"]
      Targets:
        - Id: detector
          Arn: !GetAtt Function.Arn
          DeadLetterConfig: {Arn: !GetAtt DeadLetters.Arn}
          RetryPolicy: {MaximumRetryAttempts: 2}

  SchedulePermission:
    Type: AWS::Lambda::Permission
    Properties:
      FunctionName: !Ref Function
      Action: lambda:InvokeFunction
      Principal: events.amazonaws.com
      SourceArn: !GetAtt Schedule.Arn

Outputs:
  TopicArn:
    Value: !Ref Topic
  RoleArn:
    Value: !GetAtt Role.Arn
