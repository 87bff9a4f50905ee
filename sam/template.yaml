AWSTemplateFormatVersion: "2010-09-09"
Transform: AWS::Serverless-2016-10-31
Description: gco provider - the functions and state machines that serve gco's custom resources

Parameters:
  ClusterName:
    Type: String
    Default: ""
    Description: EKS cluster on which to give the workers access entries. Leave empty to make them yourself.
  NamePrefix:
    Type: String
    Default: ""
    AllowedPattern: "[A-Za-z0-9-]{0,40}"
    Description: Start of every function and machine name. Defaults to the stack name; set it when that is over 40 characters.
  SubnetIds:
    Type: CommaDelimitedList
    Default: ""
    Description: Private subnets for the functions that dial the cluster. Leave empty for a public endpoint.
  SecurityGroupIds:
    Type: CommaDelimitedList
    Default: ""
    Description: Security groups for those functions. Required with SubnetIds.
  ChartMirror:
    Type: String
    Default: ""
    Description: Chart repository (https or s3) that replaces every chart and CRD bundle address.
  SecretPrefix:
    Type: String
    Default: gco/
    AllowedPattern: "[A-Za-z0-9_.*/-]+"
    Description: Secret references may read the secrets named PREFIX* and the parameters named /PREFIX*.
  AdditionalIamPolicies:
    Type: CommaDelimitedList
    Default: ""
    Description: Managed policy ARNs for helm-installer and the two providers, such as read access to a chart bucket.
  Architecture:
    Type: String
    Default: x86_64
    AllowedValues: [x86_64, arm64]
    Description: Must match the function zips.
  WorkerMemory:
    Type: Number
    Default: 512
    MinValue: 256
    Description: Memory, in MB, of the functions that render and apply. Lambda gives CPU in proportion.
  LogRetentionDays:
    Type: Number
    Default: 30
  RetainLogs:
    Type: String
    Default: "false"
    AllowedValues: ["true", "false"]
    Description: Keep the log groups when the stack is deleted.
  AlarmTopicArn:
    Type: String
    Default: ""
    Description: SNS topic to notify when a run fails.
  EnableKubectlProvider:
    Type: String
    Default: "true"
    AllowedValues: ["true", "false"]
  KubectlMemorySize:
    Type: Number
    Default: 512
  KubectlEnvironment:
    Type: String
    Default: ""
    Description: Extra variables for the kubectl provider, as NAME=value pairs separated by semicolons.
  KubectlRoleArn:
    Type: String
    Default: ""
    Description: A role of your own for the kubectl provider. Attach the KubectlPolicyArn output to it.
  KubectlAssumableRoleArns:
    Type: String
    Default: ""
    Description: Comma-separated roles that its resources may name in RoleArn. Wildcards are allowed.
  EnableClusterProvider:
    Type: String
    Default: "false"
    AllowedValues: ["true", "false"]
    Description: Serve Custom::EksCluster. Its role may create, change and delete clusters.
  ManageClusterRoles:
    Type: String
    Default: "false"
    AllowedValues: ["true", "false"]
    Description: Lets the cluster provider make, pass and delete the roles named gco-eks-*, which Compute auto needs.
  PassableRoleArns:
    Type: String
    Default: ""
    Description: Comma-separated roles of your own that a cluster may be given. Wildcards are allowed.
  RolePermissionsBoundary:
    Type: String
    Default: ""
    Description: Policy ARN to set as the permissions boundary of the roles that the cluster provider makes.
  CustomLambdaRole:
    Type: String
    Default: ""
    Description: A role of your own for the cluster provider.
  EnableDriftDetector:
    Type: String
    Default: "false"
    AllowedValues: ["true", "false"]
  DriftStackName: {Type: String, Default: "", Description: "Stack that the drift detector checks, with its nested stacks. Defaults to this one."}
  DriftProjectName: {Type: String, Default: gco, Description: Project whose add-ons it checks. Empty checks the stack alone.}
  DriftScheduleHours: {Type: Number, Default: 24, MinValue: 1}
  DriftRepair: {Type: String, Default: "false", AllowedValues: ["true", "false"], Description: Start a run when the cluster has drifted.}

Rules:
  SubnetsNeedASecurityGroup:
    RuleCondition: !Not [Fn::EachMemberEquals: [!Ref SubnetIds, ""]]
    Assertions:
      - Assert: !Not [Fn::EachMemberEquals: [!Ref SecurityGroupIds, ""]]
        AssertDescription: SubnetIds needs SecurityGroupIds; name a group that may reach the cluster's API on port 443.

Conditions:
  RetainsLogs: !Equals [!Ref RetainLogs, "true"]
  HasCluster: !Not [!Equals [!Ref ClusterName, ""]]
  HasPrefix: !Not [!Equals [!Ref NamePrefix, ""]]
  InVpc: !Not [!Equals [!Join ["", !Ref SubnetIds], ""]]
  HasAdditionalPolicies: !Not [!Equals [!Join ["", !Ref AdditionalIamPolicies], ""]]
  HasAlarmTopic: !Not [!Equals [!Ref AlarmTopicArn, ""]]
  HasKubectlProvider: !Equals [!Ref EnableKubectlProvider, "true"]
  HasClusterProvider: !Equals [!Ref EnableClusterProvider, "true"]
  HasDriftDetector: !Equals [!Ref EnableDriftDetector, "true"]
  HasDriftStack: !Not [!Equals [!Ref DriftStackName, ""]]

Globals:
  Function:
    Runtime: provided.al2023
    Handler: bootstrap
    Architectures: [!Ref Architecture]
    MemorySize: 256
    Timeout: 900
    Tracing: Active
    # CloudFormation waits an hour at most. Lambda would deliver a throttled event for six.
    EventInvokeConfig: {MaximumEventAgeInSeconds: 3600}
    Environment:
      Variables:
        STATE_BUCKET: !Ref StateBucket
        WAITER_STATE_MACHINE_ARN: !Ref WaiterStateMachine
        CHART_MIRROR: !Ref ChartMirror

Resources:
  # Inputs, bundles and pending response URLs travel through this bucket, never through an execution.
  StateBucket:
    Type: AWS::S3::Bucket
    Metadata:
      checkov:
        skip:
          - {id: CKV_AWS_18, comment: "Use CloudTrail's data events; a log bucket here could not be deleted with the stack."}
          - {id: CKV_AWS_21, comment: "Old versions would keep chart values and response URLs that were deleted on purpose."}
    Properties:
      BucketEncryption:
        ServerSideEncryptionConfiguration:
          - ServerSideEncryptionByDefault: {SSEAlgorithm: AES256}
      PublicAccessBlockConfiguration:
        BlockPublicAcls: true
        BlockPublicPolicy: true
        IgnorePublicAcls: true
        RestrictPublicBuckets: true
      LifecycleConfiguration:
        Rules:
          - {Id: expire-unanswered-requests, Prefix: pending/, ExpirationInDays: 1, Status: Enabled}

  StateBucketPolicy:
    Type: AWS::S3::BucketPolicy
    Properties:
      Bucket: !Ref StateBucket
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Sid: RequireTls
            Effect: Deny
            Principal: "*"
            Action: s3:*
            Resource: [!GetAtt StateBucket.Arn, !Sub "${StateBucket.Arn}/*"]
            Condition:
              Bool: {aws:SecureTransport: "false"}

  EmptyStateBucket:
    Type: Custom::EmptyBucket
    Properties:
      ServiceToken: !GetAtt Teardown.Arn
      BucketName: !Ref StateBucket

  # What every convergence function needs: its logs, traces, the waiter, and the deployment's records.
  CommonPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: [logs:CreateLogStream, logs:PutLogEvents]
            Resource: !GetAtt FunctionLogs.Arn
          - Effect: Allow
            Action: [xray:PutTraceSegments, xray:PutTelemetryRecords]
            Resource: "*"
          - Effect: Allow
            Action: states:StartExecution
            Resource: !Ref WaiterStateMachine
          - Effect: Allow
            Action: [s3:GetObject, s3:PutObject, s3:DeleteObject, s3:DeleteObjectVersion]
            Resource: !Sub "${StateBucket.Arn}/pending/*"
          - Effect: Allow
            Action: s3:GetObject
            Resource:
              - !Sub "${StateBucket.Arn}/addons/*"
              - !Sub "${StateBucket.Arn}/bundles/*"
              - !Sub "${StateBucket.Arn}/mirror/*"
          # To tell a rollback from a delete, and a deleted stack from a replaced resource.
          - Effect: Allow
            Action: [cloudformation:DescribeStacks, cloudformation:DescribeStackEvents]
            Resource: !Sub "arn:${AWS::Partition}:cloudformation:${AWS::Region}:${AWS::AccountId}:stack/*"
          # Without these, S3 reports a missing key as a denied one.
          - Effect: Allow
            Action: [s3:ListBucket, s3:ListBucketVersions]
            Resource: !GetAtt StateBucket.Arn
          - Effect: Allow
            Action: [ssm:GetParameter, ssm:PutParameter, ssm:DeleteParameter]
            Resource: !Sub "arn:${AWS::Partition}:ssm:*:${AWS::AccountId}:parameter/*/addons/*"

  # What a function needs to find the cluster from inside a VPC.
  WorkerPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: eks:DescribeCluster
            Resource: !Sub "arn:${AWS::Partition}:eks:*:${AWS::AccountId}:cluster/*"
          # Lambda deletes its interfaces with this role after the function has left the VPC. The code itself cannot.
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

  EndpointPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: [ssm:GetParameter, ssm:PutParameter, ssm:DeleteParameter]
            Resource: !Sub "arn:${AWS::Partition}:ssm:*:${AWS::AccountId}:parameter/*/alb-hostname-*"
          - Effect: Allow
            Action:
              - globalaccelerator:DescribeAccelerator
              - globalaccelerator:DescribeEndpointGroup
              - globalaccelerator:RemoveEndpoints
              - globalaccelerator:UpdateEndpointGroup
            Resource: !Sub "arn:${AWS::Partition}:globalaccelerator::${AWS::AccountId}:accelerator/*"

  FunctionLogs:
    Type: AWS::Logs::LogGroup
    DeletionPolicy: !If [RetainsLogs, Retain, Delete]
    UpdateReplacePolicy: !If [RetainsLogs, Retain, Delete]
    Metadata:
      checkov:
        skip:
          - {id: CKV_AWS_158, comment: "CloudWatch's own key is enough, as no secret is logged."}
    Properties:
      RetentionInDays: !Ref LogRetentionDays

  OrchestratorRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: sts:AssumeRole}
      ManagedPolicyArns: [!Ref CommonPolicy]
      Policies:
        - PolicyName: start-runs
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: s3:PutObject
                Resource: !Sub "${StateBucket.Arn}/addons/*"
              # To expire old runs.
              - Effect: Allow
                Action: s3:DeleteObject
                Resource:
                  - !Sub "${StateBucket.Arn}/addons/*/history/*"
                  - !Sub "${StateBucket.Arn}/addons/*/inputs/*"
                  - !Sub "${StateBucket.Arn}/addons/*/bundles/*"
              - Effect: Allow
                Action: events:PutEvents
                Resource: !Sub "arn:${AWS::Partition}:events:${AWS::Region}:${AWS::AccountId}:event-bus/default"
              - Effect: Allow
                Action: ssm:GetParametersByPath
                Resource: !Sub "arn:${AWS::Partition}:ssm:*:${AWS::AccountId}:parameter/*/addons/*"
              # For ((var:vpc_id)) and ((var:account_id)), and for ((output:STACK#KEY)).
              - Effect: Allow
                Action: eks:DescribeCluster
                Resource: !Sub "arn:${AWS::Partition}:eks:*:${AWS::AccountId}:cluster/*"
              - Effect: Allow
                Action: cloudformation:DescribeStacks
                Resource: !Sub "arn:${AWS::Partition}:cloudformation:*:${AWS::AccountId}:stack/*"
              - Effect: Allow
                Action: [states:StartExecution, states:DescribeExecution, states:StopExecution]
                Resource:
                  - !Sub
                    - arn:${AWS::Partition}:states:${AWS::Region}:${AWS::AccountId}:stateMachine:${Prefix}-converge
                    - Prefix: !If [HasPrefix, !Ref NamePrefix, !Ref AWS::StackName]
                  - !Sub
                    - arn:${AWS::Partition}:states:${AWS::Region}:${AWS::AccountId}:execution:${Prefix}-converge:*
                    - Prefix: !If [HasPrefix, !Ref NamePrefix, !Ref AWS::StackName]

  # The orchestrator, teardown and the guard stay outside the VPC, so they answer even when it is broken.
  Orchestrator:
    Type: AWS::Serverless::Function
    Metadata:
      checkov:
        skip:
          - {id: CKV_AWS_115, comment: "Reserving concurrency fails in an account with a low quota, and a cap would delay answers."}
          - {id: CKV_AWS_116, comment: "Its caller learns of a failure, and a queue would keep signed response URLs."}
          - {id: CKV_AWS_117, comment: "It calls only AWS, and must answer even when the VPC is broken."}
          - {id: CKV_AWS_173, comment: "The variables hold no secret."}
    Properties:
      FunctionName: !Sub ["${Prefix}-orchestrator", Prefix: !If [HasPrefix, !Ref NamePrefix, !Ref AWS::StackName]]
      Description: Stores the input of a create or update and starts its run
      CodeUri: ../target/functions/orchestrator.zip
      Role: !GetAtt OrchestratorRole.Arn
      Timeout: 120
      LoggingConfig: {LogGroup: !Ref FunctionLogs}
      Environment:
        Variables:
          # Spelt out, because the machine calls this function back.
          STATE_MACHINE_ARN: !Sub
            - arn:${AWS::Partition}:states:${AWS::Region}:${AWS::AccountId}:stateMachine:${Prefix}-converge
            - Prefix: !If [HasPrefix, !Ref NamePrefix, !Ref AWS::StackName]
          TEARDOWN_STATE_MACHINE_ARN: !Ref HelmTeardownStateMachine

  # Such an execution never reaches the task that records and publishes a run's end.
  StoppedRuns:
    Type: AWS::Events::Rule
    Properties:
      EventPattern:
        source: [aws.states]
        detail-type: [Step Functions Execution Status Change]
        detail:
          stateMachineArn: [!Ref HelmInstallStateMachine]
          status: [ABORTED, TIMED_OUT]
      Targets:
        - {Id: orchestrator, Arn: !GetAtt Orchestrator.Arn}

  StoppedRunsPermission:
    Type: AWS::Lambda::Permission
    Properties:
      Action: lambda:InvokeFunction
      FunctionName: !Ref Orchestrator
      Principal: events.amazonaws.com
      SourceArn: !GetAtt StoppedRuns.Arn

  KubectlApplierRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: sts:AssumeRole}
      ManagedPolicyArns: [!Ref CommonPolicy, !Ref WorkerPolicy]
      Policies:
        - PolicyName: record-first-contact
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: s3:PutObject
                Resource: !Sub "${StateBucket.Arn}/addons/*/ledger.json"
        # It begins each run, and so refuses one with a badly signed chart before anything changes.
        - PolicyName: check-signatures
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [ecr:BatchGetImage, ecr:GetDownloadUrlForLayer, ecr:ListImages]
                Resource: !Sub "arn:${AWS::Partition}:ecr:*:*:repository/*"
              # This call takes no resource.
              - Effect: Allow
                Action: ecr:GetAuthorizationToken
                Resource: "*"

  KubectlApplier:
    Type: AWS::Serverless::Function
    Metadata:
      checkov:
        skip:
          - {id: CKV_AWS_115, comment: "Reserving concurrency fails in an account with a low quota, and a cap would delay answers."}
          - {id: CKV_AWS_116, comment: "Its caller learns of a failure, and a queue would keep signed response URLs."}
          - {id: CKV_AWS_173, comment: "The variables hold no secret."}
    Properties:
      FunctionName: !Sub ["${Prefix}-kubectl-applier", Prefix: !If [HasPrefix, !Ref NamePrefix, !Ref AWS::StackName]]
      Description: Applies, validates and removes manifests
      CodeUri: ../target/functions/kubectl-applier.zip
      Role: !GetAtt KubectlApplierRole.Arn
      MemorySize: !Ref WorkerMemory
      LoggingConfig: {LogGroup: !Ref FunctionLogs}
      VpcConfig: !If [InVpc, {SubnetIds: !Ref SubnetIds, SecurityGroupIds: !Ref SecurityGroupIds}, !Ref AWS::NoValue]

  HelmInstallerRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: sts:AssumeRole}
      ManagedPolicyArns: !If
        - HasAdditionalPolicies
        - !Split [",", !Join [",", [!Ref CommonPolicy, !Ref WorkerPolicy, !Join [",", !Ref AdditionalIamPolicies]]]]
        - [!Ref CommonPolicy, !Ref WorkerPolicy]
      Policies:
        - PolicyName: read-charts-and-secrets
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: secretsmanager:GetSecretValue
                Resource: !Sub "arn:${AWS::Partition}:secretsmanager:*:${AWS::AccountId}:secret:${SecretPrefix}*"
              - Effect: Allow
                Action: ssm:GetParameter
                Resource: !Sub "arn:${AWS::Partition}:ssm:*:${AWS::AccountId}:parameter/${SecretPrefix}*"
              # For the planner, which reads ((output:STACK#KEY)) as the orchestrator would.
              - Effect: Allow
                Action: cloudformation:DescribeStacks
                Resource: !Sub "arn:${AWS::Partition}:cloudformation:*:${AWS::AccountId}:stack/*"
              - Effect: Allow
                Action: [ecr:BatchGetImage, ecr:GetDownloadUrlForLayer, ecr:ListImages]
                Resource: !Sub "arn:${AWS::Partition}:ecr:*:*:repository/*"
              # This call takes no resource.
              - Effect: Allow
                Action: ecr:GetAuthorizationToken
                Resource: "*"

  HelmInstaller:
    Type: AWS::Serverless::Function
    Metadata:
      checkov:
        skip:
          - {id: CKV_AWS_115, comment: "Reserving concurrency fails in an account with a low quota, and a cap would delay answers."}
          - {id: CKV_AWS_116, comment: "Its caller learns of a failure, and a queue would keep signed response URLs."}
          - {id: CKV_AWS_173, comment: "The variables hold no secret."}
    Properties:
      FunctionName: !Sub ["${Prefix}-helm-installer", Prefix: !If [HasPrefix, !Ref NamePrefix, !Ref AWS::StackName]]
      Description: Installs, validates and removes Helm releases
      CodeUri: ../target/functions/helm-installer.zip
      Role: !GetAtt HelmInstallerRole.Arn
      MemorySize: !Ref WorkerMemory
      LoggingConfig: {LogGroup: !Ref FunctionLogs}
      VpcConfig: !If [InVpc, {SubnetIds: !Ref SubnetIds, SecurityGroupIds: !Ref SecurityGroupIds}, !Ref AWS::NoValue]

  # It has helm-installer's role, so that a plan sees what a run would. The right to invoke it allows no change.
  Planner:
    Type: AWS::Serverless::Function
    Metadata:
      checkov:
        skip:
          - {id: CKV_AWS_115, comment: "Reserving concurrency fails in an account with a low quota."}
          - {id: CKV_AWS_116, comment: "Its caller waits for the answer."}
          - {id: CKV_AWS_173, comment: "The variables hold no secret."}
    Properties:
      FunctionName: !Sub ["${Prefix}-planner", Prefix: !If [HasPrefix, !Ref NamePrefix, !Ref AWS::StackName]]
      Description: Makes plans for callers that cannot reach the cluster
      CodeUri: ../target/functions/planner.zip
      Role: !GetAtt HelmInstallerRole.Arn
      MemorySize: !Ref WorkerMemory
      LoggingConfig: {LogGroup: !Ref FunctionLogs}
      VpcConfig: !If [InVpc, {SubnetIds: !Ref SubnetIds, SecurityGroupIds: !Ref SecurityGroupIds}, !Ref AWS::NoValue]

  # Attached to nothing here. docs/pull-requests.md says what its holder can read.
  PlanPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: lambda:InvokeFunction
            Resource: !GetAtt Planner.Arn
          - Effect: Allow
            Action: [s3:GetObject, s3:PutObject, s3:DeleteObject]
            Resource: !Sub "${StateBucket.Arn}/pending/plans/*"
          - Effect: Allow
            Action: s3:GetObject
            Resource: !Sub "${StateBucket.Arn}/addons/*/inputs/*"
          - Effect: Allow
            Action: [ssm:GetParameter, ssm:GetParametersByPath]
            Resource: !Sub "arn:${AWS::Partition}:ssm:${AWS::Region}:${AWS::AccountId}:parameter/*/addons/*"

  GaRegistrationRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: sts:AssumeRole}
      ManagedPolicyArns: [!Ref CommonPolicy, !Ref WorkerPolicy, !Ref EndpointPolicy]
      Policies:
        - PolicyName: find-and-register
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: globalaccelerator:AddEndpoints
                Resource: !Sub "arn:${AWS::Partition}:globalaccelerator::${AWS::AccountId}:accelerator/*"
              # None of these takes a resource. Global Accelerator checks a new endpoint with the caller's rights.
              - Effect: Allow
                Action:
                  - ec2:DescribeAddresses
                  - ec2:DescribeInstances
                  - ec2:DescribeInternetGateways
                  - ec2:DescribeSubnets
                  - elasticloadbalancing:DescribeListeners
                  - elasticloadbalancing:DescribeLoadBalancers
                  - elasticloadbalancing:DescribeTags
                Resource: "*"
              - Effect: Allow
                Action: iam:CreateServiceLinkedRole
                Resource: !Sub "arn:${AWS::Partition}:iam::${AWS::AccountId}:role/aws-service-role/globalaccelerator.amazonaws.com/*"
                Condition:
                  StringEquals: {iam:AWSServiceName: globalaccelerator.amazonaws.com}

  GaRegistration:
    Type: AWS::Serverless::Function
    Metadata:
      checkov:
        skip:
          - {id: CKV_AWS_115, comment: "Reserving concurrency fails in an account with a low quota, and a cap would delay answers."}
          - {id: CKV_AWS_116, comment: "Its caller learns of a failure, and a queue would keep signed response URLs."}
          - {id: CKV_AWS_173, comment: "The variables hold no secret."}
    Properties:
      FunctionName: !Sub ["${Prefix}-ga-registration", Prefix: !If [HasPrefix, !Ref NamePrefix, !Ref AWS::StackName]]
      Description: Publishes the Gateway's load balancer to SSM and Global Accelerator
      CodeUri: ../target/functions/ga-registration.zip
      Role: !GetAtt GaRegistrationRole.Arn
      LoggingConfig: {LogGroup: !Ref FunctionLogs}
      VpcConfig: !If [InVpc, {SubnetIds: !Ref SubnetIds, SecurityGroupIds: !Ref SecurityGroupIds}, !Ref AWS::NoValue]

  GuardRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: sts:AssumeRole}
      ManagedPolicyArns: [!Ref CommonPolicy, !Ref EndpointPolicy]

  Guard:
    Type: AWS::Serverless::Function
    Metadata:
      checkov:
        skip:
          - {id: CKV_AWS_115, comment: "Reserving concurrency fails in an account with a low quota, and a cap would delay answers."}
          - {id: CKV_AWS_116, comment: "Its caller learns of a failure, and a queue would keep signed response URLs."}
          - {id: CKV_AWS_117, comment: "It calls only AWS, and must answer even when the VPC is broken."}
          - {id: CKV_AWS_173, comment: "The variables hold no secret."}
    Properties:
      FunctionName: !Sub ["${Prefix}-guard", Prefix: !If [HasPrefix, !Ref NamePrefix, !Ref AWS::StackName]]
      Description: Deregisters the endpoint on delete, whatever became of the cluster
      CodeUri: ../target/functions/ga-registration.zip
      Role: !GetAtt GuardRole.Arn
      LoggingConfig: {LogGroup: !Ref FunctionLogs}
      Environment:
        Variables:
          GCO_ROLE: guard

  TeardownRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: sts:AssumeRole}
      ManagedPolicyArns: [!Ref CommonPolicy]
      Policies:
        - PolicyName: stop-runs-and-clear-records
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: s3:PutObject
                Resource: !Sub "${StateBucket.Arn}/addons/*/ledger.json"
              - Effect: Allow
                Action: [s3:DeleteObject, s3:DeleteObjectVersion]
                Resource: !Sub "${StateBucket.Arn}/*"
              - Effect: Allow
                Action: [ssm:GetParametersByPath, ssm:DeleteParameters]
                Resource: !Sub "arn:${AWS::Partition}:ssm:*:${AWS::AccountId}:parameter/*/addons/*"
              - Effect: Allow
                Action: eks:DescribeCluster
                Resource: !Sub "arn:${AWS::Partition}:eks:*:${AWS::AccountId}:cluster/*"
              - Effect: Allow
                Action: [states:ListExecutions, states:DescribeExecution, states:StopExecution]
                Resource:
                  - !Sub
                    - arn:${AWS::Partition}:states:${AWS::Region}:${AWS::AccountId}:stateMachine:${Prefix}-converge
                    - Prefix: !If [HasPrefix, !Ref NamePrefix, !Ref AWS::StackName]
                  - !Sub
                    - arn:${AWS::Partition}:states:${AWS::Region}:${AWS::AccountId}:execution:${Prefix}-converge:*
                    - Prefix: !If [HasPrefix, !Ref NamePrefix, !Ref AWS::StackName]
              - Effect: Allow
                Action: [states:StartExecution, states:DescribeExecution, states:StopExecution]
                Resource:
                  - !Sub
                    - arn:${AWS::Partition}:states:${AWS::Region}:${AWS::AccountId}:stateMachine:${Prefix}-teardown
                    - Prefix: !If [HasPrefix, !Ref NamePrefix, !Ref AWS::StackName]
                  - !Sub
                    - arn:${AWS::Partition}:states:${AWS::Region}:${AWS::AccountId}:execution:${Prefix}-teardown:*
                    - Prefix: !If [HasPrefix, !Ref NamePrefix, !Ref AWS::StackName]

  Teardown:
    Type: AWS::Serverless::Function
    Metadata:
      checkov:
        skip:
          - {id: CKV_AWS_115, comment: "Reserving concurrency fails in an account with a low quota, and a cap would delay answers."}
          - {id: CKV_AWS_116, comment: "Its caller learns of a failure, and a queue would keep signed response URLs."}
          - {id: CKV_AWS_117, comment: "It calls only AWS, and must answer even when the VPC is broken."}
          - {id: CKV_AWS_173, comment: "The variables hold no secret."}
    Properties:
      FunctionName: !Sub ["${Prefix}-teardown", Prefix: !If [HasPrefix, !Ref NamePrefix, !Ref AWS::StackName]]
      Description: Sets the fence on delete, starts the teardown and answers when it ends
      CodeUri: ../target/functions/teardown.zip
      Role: !GetAtt TeardownRole.Arn
      Timeout: 300
      LoggingConfig: {LogGroup: !Ref FunctionLogs}
      Environment:
        Variables:
          INSTALL_STATE_MACHINE_ARN: !Sub
            - arn:${AWS::Partition}:states:${AWS::Region}:${AWS::AccountId}:stateMachine:${Prefix}-converge
            - Prefix: !If [HasPrefix, !Ref NamePrefix, !Ref AWS::StackName]
          TEARDOWN_STATE_MACHINE_ARN: !Sub
            - arn:${AWS::Partition}:states:${AWS::Region}:${AWS::AccountId}:stateMachine:${Prefix}-teardown
            - Prefix: !If [HasPrefix, !Ref NamePrefix, !Ref AWS::StackName]

  KubectlApplierAccess:
    Type: AWS::EKS::AccessEntry
    Condition: HasCluster
    Properties:
      ClusterName: !Ref ClusterName
      PrincipalArn: !GetAtt KubectlApplierRole.Arn
      AccessPolicies:
        - PolicyArn: !Sub "arn:${AWS::Partition}:eks::aws:cluster-access-policy/AmazonEKSClusterAdminPolicy"
          AccessScope: {Type: cluster}

  HelmInstallerAccess:
    Type: AWS::EKS::AccessEntry
    Condition: HasCluster
    Properties:
      ClusterName: !Ref ClusterName
      PrincipalArn: !GetAtt HelmInstallerRole.Arn
      AccessPolicies:
        - PolicyArn: !Sub "arn:${AWS::Partition}:eks::aws:cluster-access-policy/AmazonEKSClusterAdminPolicy"
          AccessScope: {Type: cluster}

  # Reads the Gateway wherever it is; writes only its Lease and the run's progress.
  GaRegistrationAccess:
    Type: AWS::EKS::AccessEntry
    Condition: HasCluster
    Properties:
      ClusterName: !Ref ClusterName
      PrincipalArn: !GetAtt GaRegistrationRole.Arn
      AccessPolicies:
        - PolicyArn: !Sub "arn:${AWS::Partition}:eks::aws:cluster-access-policy/AmazonEKSAdminViewPolicy"
          AccessScope: {Type: cluster}
        - PolicyArn: !Sub "arn:${AWS::Partition}:eks::aws:cluster-access-policy/AmazonEKSClusterAdminPolicy"
          AccessScope: {Type: namespace, Namespaces: [kube-system]}

  MachineLogs:
    Type: AWS::Logs::LogGroup
    DeletionPolicy: !If [RetainsLogs, Retain, Delete]
    UpdateReplacePolicy: !If [RetainsLogs, Retain, Delete]
    Metadata:
      checkov:
        skip:
          - {id: CKV_AWS_158, comment: "CloudWatch's own key is enough, as no secret is logged."}
    Properties:
      # Under this prefix, log delivery does not use up the account's ten resource policies.
      LogGroupName: !Sub ["/aws/vendedlogs/states/${Prefix}", Prefix: !If [HasPrefix, !Ref NamePrefix, !Ref AWS::StackName]]
      RetentionInDays: !Ref LogRetentionDays

  # Log delivery and tracing take no resource.
  MachinePolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action:
              - logs:CreateLogDelivery
              - logs:DeleteLogDelivery
              - logs:DescribeLogGroups
              - logs:DescribeResourcePolicies
              - logs:GetLogDelivery
              - logs:ListLogDeliveries
              - logs:PutResourcePolicy
              - logs:UpdateLogDelivery
              - xray:GetSamplingRules
              - xray:GetSamplingTargets
              - xray:PutTelemetryRecords
              - xray:PutTraceSegments
            Resource: "*"

  HelmInstallRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Principal: {Service: states.amazonaws.com}, Action: sts:AssumeRole}
      ManagedPolicyArns: [!Ref MachinePolicy]
      Policies:
        - PolicyName: invoke
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: lambda:InvokeFunction
                Resource: [!GetAtt Orchestrator.Arn, !GetAtt KubectlApplier.Arn, !GetAtt HelmInstaller.Arn, !GetAtt GaRegistration.Arn]

  HelmInstallStateMachine:
    Type: AWS::Serverless::StateMachine
    Properties:
      Name: !Sub ["${Prefix}-converge", Prefix: !If [HasPrefix, !Ref NamePrefix, !Ref AWS::StackName]]
      DefinitionUri: converge.asl.json
      DefinitionSubstitutions:
        Orchestrator: !GetAtt Orchestrator.Arn
        KubectlApplier: !GetAtt KubectlApplier.Arn
        HelmInstaller: !GetAtt HelmInstaller.Arn
        GaRegistration: !GetAtt GaRegistration.Arn
      Role: !GetAtt HelmInstallRole.Arn
      Tracing: {Enabled: true}
      Logging:
        Level: ERROR
        IncludeExecutionData: true
        Destinations: [CloudWatchLogsLogGroup: {LogGroupArn: !GetAtt MachineLogs.Arn}]

  HelmTeardownRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Principal: {Service: states.amazonaws.com}, Action: sts:AssumeRole}
      ManagedPolicyArns: [!Ref MachinePolicy]
      Policies:
        - PolicyName: invoke
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: lambda:InvokeFunction
                Resource: [!GetAtt Teardown.Arn, !GetAtt KubectlApplier.Arn, !GetAtt HelmInstaller.Arn, !GetAtt GaRegistration.Arn]

  HelmTeardownStateMachine:
    Type: AWS::Serverless::StateMachine
    Properties:
      Name: !Sub ["${Prefix}-teardown", Prefix: !If [HasPrefix, !Ref NamePrefix, !Ref AWS::StackName]]
      DefinitionUri: teardown.asl.json
      DefinitionSubstitutions:
        Teardown: !GetAtt Teardown.Arn
        KubectlApplier: !GetAtt KubectlApplier.Arn
        HelmInstaller: !GetAtt HelmInstaller.Arn
        GaRegistration: !GetAtt GaRegistration.Arn
      Role: !GetAtt HelmTeardownRole.Arn
      Tracing: {Enabled: true}
      Logging:
        Level: ERROR
        IncludeExecutionData: true
        Destinations: [CloudWatchLogsLogGroup: {LogGroupArn: !GetAtt MachineLogs.Arn}]

  WaiterRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Principal: {Service: states.amazonaws.com}, Action: sts:AssumeRole}
      ManagedPolicyArns: [!Ref MachinePolicy]
      Policies:
        - PolicyName: invoke
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              # By name, because every function that it calls back needs this machine's ARN first.
              - Effect: Allow
                Action: lambda:InvokeFunction
                Resource:
                  - !Sub ["arn:${AWS::Partition}:lambda:${AWS::Region}:${AWS::AccountId}:function:${Prefix}-orchestrator", Prefix: !If [HasPrefix, !Ref NamePrefix, !Ref AWS::StackName]]
                  - !Sub ["arn:${AWS::Partition}:lambda:${AWS::Region}:${AWS::AccountId}:function:${Prefix}-kubectl-applier", Prefix: !If [HasPrefix, !Ref NamePrefix, !Ref AWS::StackName]]
                  - !Sub ["arn:${AWS::Partition}:lambda:${AWS::Region}:${AWS::AccountId}:function:${Prefix}-helm-installer", Prefix: !If [HasPrefix, !Ref NamePrefix, !Ref AWS::StackName]]
                  - !Sub ["arn:${AWS::Partition}:lambda:${AWS::Region}:${AWS::AccountId}:function:${Prefix}-ga-registration", Prefix: !If [HasPrefix, !Ref NamePrefix, !Ref AWS::StackName]]
                  - !Sub ["arn:${AWS::Partition}:lambda:${AWS::Region}:${AWS::AccountId}:function:${Prefix}-guard", Prefix: !If [HasPrefix, !Ref NamePrefix, !Ref AWS::StackName]]
                  - !Sub ["arn:${AWS::Partition}:lambda:${AWS::Region}:${AWS::AccountId}:function:${Prefix}-teardown", Prefix: !If [HasPrefix, !Ref NamePrefix, !Ref AWS::StackName]]
                  - !Sub ["arn:${AWS::Partition}:lambda:${AWS::Region}:${AWS::AccountId}:function:${Prefix}-kubectl-provider", Prefix: !If [HasPrefix, !Ref NamePrefix, !Ref AWS::StackName]]
                  - !Sub ["arn:${AWS::Partition}:lambda:${AWS::Region}:${AWS::AccountId}:function:${Prefix}-eks-cluster", Prefix: !If [HasPrefix, !Ref NamePrefix, !Ref AWS::StackName]]

  WaiterStateMachine:
    Type: AWS::Serverless::StateMachine
    Properties:
      Name: !Sub ["${Prefix}-waiter", Prefix: !If [HasPrefix, !Ref NamePrefix, !Ref AWS::StackName]]
      DefinitionUri: waiter.asl.json
      DefinitionSubstitutions:
        Partition: !Ref AWS::Partition
      Role: !GetAtt WaiterRole.Arn
      Tracing: {Enabled: true}
      Logging:
        Level: ERROR
        IncludeExecutionData: true
        Destinations: [CloudWatchLogsLogGroup: {LogGroupArn: !GetAtt MachineLogs.Arn}]

  KubectlProvider:
    Type: AWS::Serverless::Application
    Condition: HasKubectlProvider
    DependsOn: EmptyStateBucket
    Properties:
      Location: kubectl-provider.yaml
      Parameters:
        NamePrefix: !If [HasPrefix, !Ref NamePrefix, !Ref AWS::StackName]
        StateBucket: !Ref StateBucket
        WaiterArn: !Ref WaiterStateMachine
        Architecture: !Ref Architecture
        LogRetentionDays: !Ref LogRetentionDays
        SubnetIds: !Join [",", !Ref SubnetIds]
        SecurityGroupIds: !Join [",", !Ref SecurityGroupIds]
        AdditionalIamPolicies: !Join [",", !Ref AdditionalIamPolicies]
        ClusterName: !Ref ClusterName
        SecretPrefix: !Ref SecretPrefix
        ChartMirror: !Ref ChartMirror
        RetainLogs: !Ref RetainLogs
        MemorySize: !Ref KubectlMemorySize
        ExtraEnvironment: !Ref KubectlEnvironment
        RoleArn: !Ref KubectlRoleArn
        AssumableRoleArns: !Ref KubectlAssumableRoleArns

  ClusterProvider:
    Type: AWS::Serverless::Application
    Condition: HasClusterProvider
    DependsOn: EmptyStateBucket
    Properties:
      Location: eks-cluster.yaml
      Parameters:
        NamePrefix: !If [HasPrefix, !Ref NamePrefix, !Ref AWS::StackName]
        StateBucket: !Ref StateBucket
        WaiterArn: !Ref WaiterStateMachine
        Architecture: !Ref Architecture
        LogRetentionDays: !Ref LogRetentionDays
        SubnetIds: !Join [",", !Ref SubnetIds]
        SecurityGroupIds: !Join [",", !Ref SecurityGroupIds]
        AdditionalIamPolicies: !Join [",", !Ref AdditionalIamPolicies]
        RetainLogs: !Ref RetainLogs
        ManageClusterRoles: !Ref ManageClusterRoles
        PassableRoleArns: !Ref PassableRoleArns
        RolePermissionsBoundary: !Ref RolePermissionsBoundary
        CustomLambdaRole: !Ref CustomLambdaRole

  DriftDetector:
    Type: AWS::Serverless::Application
    Condition: HasDriftDetector
    Properties:
      Location: drift-detector.yaml
      Parameters:
        NamePrefix: !If [HasPrefix, !Ref NamePrefix, !Ref AWS::StackName]
        StateBucket: !Ref StateBucket
        Architecture: !Ref Architecture
        LogRetentionDays: !Ref LogRetentionDays
        SubnetIds: !Join [",", !Ref SubnetIds]
        SecurityGroupIds: !Join [",", !Ref SecurityGroupIds]
        ClusterName: !Ref ClusterName
        StackName: !If [HasDriftStack, !Ref DriftStackName, !Ref AWS::StackId]
        ProjectName: !Ref DriftProjectName
        RetainLogs: !Ref RetainLogs
        ScheduleHours: !Ref DriftScheduleHours
        Repair: !Ref DriftRepair

  FailedRunAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: A convergence run failed. `gco addons status` shows the cause.
      Namespace: gco
      MetricName: RunsFailed
      Dimensions:
        - {Name: Function, Value: !Ref Orchestrator}
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      Threshold: 1
      ComparisonOperator: GreaterThanOrEqualToThreshold
      TreatMissingData: notBreaching
      AlarmActions: !If [HasAlarmTopic, [!Ref AlarmTopicArn], !Ref AWS::NoValue]

Outputs:
  Version:
    Description: The release, and in a tarball its commit's time. `gco deploy` leaves a provider that is newer than itself.
    Value: "0.1.0"
  AddonsServiceToken:
    Description: ServiceToken of Custom::HelmInstallCharts
    Value: !GetAtt Orchestrator.Arn
    Export: {Name: !Sub "${AWS::StackName}-AddonsServiceToken"}
  TeardownServiceToken:
    Description: ServiceToken of Custom::HelmTeardown
    Value: !GetAtt Teardown.Arn
    Export: {Name: !Sub "${AWS::StackName}-TeardownServiceToken"}
  GuardServiceToken:
    Description: ServiceToken of Custom::GaDeregistration
    Value: !GetAtt Guard.Arn
    Export: {Name: !Sub "${AWS::StackName}-GuardServiceToken"}
  HelmInstallerServiceToken:
    Description: ServiceToken for installing charts directly, with the stack waiting
    Value: !GetAtt HelmInstaller.Arn
  ClusterName:
    Condition: HasCluster
    Description: The cluster on which this stack's roles have access entries
    Value: !Ref ClusterName
  StateBucket:
    Description: Where `gco addons bundle --upload` puts bundles
    Value: !Ref StateBucket
  ConvergenceStateMachineArn:
    Value: !Ref HelmInstallStateMachine
  TeardownStateMachineArn:
    Value: !Ref HelmTeardownStateMachine
  WorkerRoleArns:
    Description: Roles that need an access entry on any cluster other than ClusterName
    Value: !Join [",", [!GetAtt KubectlApplierRole.Arn, !GetAtt HelmInstallerRole.Arn, !GetAtt GaRegistrationRole.Arn]]
  PlanPolicyArn:
    Description: Lets its holder run `gco addons plan` through the planner function
    Value: !Ref PlanPolicy
  LogGroup:
    Value: !Ref FunctionLogs
  KubectlServiceToken:
    Condition: HasKubectlProvider
    Description: ServiceToken of the manifest, chart, patch and object value resources
    Value: !GetAtt KubectlProvider.Outputs.ServiceToken
    Export: {Name: !Sub "${AWS::StackName}-KubectlServiceToken"}
  KubectlRoleArn:
    Condition: HasKubectlProvider
    Value: !GetAtt KubectlProvider.Outputs.RoleArn
    Export: {Name: !Sub "${AWS::StackName}-KubectlRoleArn"}
  KubectlPolicyArn:
    Condition: HasKubectlProvider
    Value: !GetAtt KubectlProvider.Outputs.PolicyArn
  ClusterServiceToken:
    Condition: HasClusterProvider
    Description: ServiceToken of Custom::EksCluster
    Value: !GetAtt ClusterProvider.Outputs.ServiceToken
    Export: {Name: !Sub "${AWS::StackName}-ClusterServiceToken"}
  ClusterLogGroupArn:
    Condition: HasClusterProvider
    Value: !GetAtt ClusterProvider.Outputs.LogGroupArn
  ClusterProviderRoleArn:
    Condition: HasClusterProvider
    Value: !GetAtt ClusterProvider.Outputs.RoleArn
  DriftTopicArn: {Condition: HasDriftDetector, Value: !GetAtt DriftDetector.Outputs.TopicArn}
  DriftDetectorRoleArn: {Condition: HasDriftDetector, Value: !GetAtt DriftDetector.Outputs.RoleArn}
