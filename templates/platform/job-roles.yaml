AWSTemplateFormatVersion: "2010-09-09"
Description: gco platform - the role of users' jobs, and the MCP server's

Metadata:
  cfn-lint:
    config:
      ignore_checks: [W3002] # `sam deploy` uploads the nested templates.

Parameters:
  ProjectName: {Type: String}
  ClusterName: {Type: String}
  ClusterArn: {Type: String}
  OidcIssuer: {Type: String}
  GlobalRegion: {Type: String}
  JobQueueArn: {Type: String}
  StateBucket: {Type: String}
  RegionalBucket: {Type: String}
  RegionalBucketKeyArn: {Type: String}
  SharedBucket: {Type: String}
  AuroraSecretArn: {Type: String}
  EnableMcpRole: {Type: String}

Conditions:
  HasSharedBucket: !Not [!Equals [!Ref SharedBucket, ""]]
  HasAurora: !Not [!Equals [!Ref AuroraSecretArn, ""]]
  HasMcpRole: !Equals [!Ref EnableMcpRole, "true"]

Resources:
  ReadProjectBuckets:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: [s3:GetObject, s3:ListBucket]
            Resource: !Sub "arn:${AWS::Partition}:s3:::${ProjectName}-*"
          # Its generated name may match, and it holds chart values and CloudFormation's response URLs.
          - Effect: Deny
            Action: s3:*
            Resource: [!Sub "arn:${AWS::Partition}:s3:::${StateBucket}", !Sub "arn:${AWS::Partition}:s3:::${StateBucket}/*"]

  JobPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: [dynamodb:GetItem, dynamodb:PutItem, dynamodb:UpdateItem, dynamodb:Query, dynamodb:Scan, dynamodb:DeleteItem]
            Resource:
              - !Sub "arn:${AWS::Partition}:dynamodb:${GlobalRegion}:${AWS::AccountId}:table/${ProjectName}-inference-endpoints"
              - !Sub "arn:${AWS::Partition}:dynamodb:${GlobalRegion}:${AWS::AccountId}:table/${ProjectName}-inference-endpoints/index/*"
          - Effect: Allow
            Action: [s3:DeleteObject, s3:GetBucketLocation, s3:GetObject, s3:ListBucket, s3:PutObject]
            Resource:
              - !Sub "arn:${AWS::Partition}:s3:::${RegionalBucket}"
              - !Sub "arn:${AWS::Partition}:s3:::${RegionalBucket}/*"
              - !If [HasSharedBucket, !Sub "arn:${AWS::Partition}:s3:::${SharedBucket}", !Ref AWS::NoValue]
              - !If [HasSharedBucket, !Sub "arn:${AWS::Partition}:s3:::${SharedBucket}/*", !Ref AWS::NoValue]
          - Effect: Allow
            Action: [kms:Decrypt, kms:DescribeKey, kms:Encrypt, kms:GenerateDataKey]
            Resource: !Ref RegionalBucketKeyArn
          # The keys of the shared and model buckets belong to other stacks, so only their use is pinned.
          - Effect: Allow
            Action: [kms:Decrypt, kms:GenerateDataKey]
            Resource: !Sub "arn:${AWS::Partition}:kms:*:${AWS::AccountId}:key/*"
            Condition:
              # KMS uses this suffix in every partition.
              StringLike: {kms:ViaService: s3.*.amazonaws.com}
          - !If
            - HasAurora
            - Effect: Allow
              Action: [secretsmanager:DescribeSecret, secretsmanager:GetSecretValue]
              Resource: !Ref AuroraSecretArn
            - !Ref AWS::NoValue

  JobRole:
    Type: AWS::CloudFormation::Stack
    Properties:
      TemplateURL: workload-role.yaml
      Parameters:
        ClusterName: !Ref ClusterName
        OidcIssuer: !Ref OidcIssuer
        Namespace: gco-jobs
        ServiceAccount: gco-service-account
        PolicyArns: !Sub "${JobPolicy},${ReadProjectBuckets}"
        OtherSubjects: !Join
          - ","
          - - system:serviceaccount:gco-inference:gco-service-account
            - system:serviceaccount:gco-system:gco-service-account
            - system:serviceaccount:gco-system:gco-inference-monitor-sa

  InferenceAssociation:
    Type: AWS::EKS::PodIdentityAssociation
    Properties:
      ClusterName: !Ref ClusterName
      Namespace: gco-inference
      ServiceAccount: gco-service-account
      RoleArn: !GetAtt JobRole.Outputs.Arn

  SystemAssociation:
    Type: AWS::EKS::PodIdentityAssociation
    Properties:
      ClusterName: !Ref ClusterName
      Namespace: gco-system
      ServiceAccount: gco-service-account
      RoleArn: !GetAtt JobRole.Outputs.Arn

  McpRole:
    Type: AWS::IAM::Role
    Condition: HasMcpRole
    Properties:
      Description: For the MCP server to assume, in place of the credentials of whoever starts it
      MaxSessionDuration: 43200
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal: {AWS: !Sub "arn:${AWS::Partition}:iam::${AWS::AccountId}:root"}
            Action: sts:AssumeRole
      ManagedPolicyArns: [!Ref ReadProjectBuckets]
      Policies:
        - PolicyName: watch-and-submit
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: eks:DescribeCluster
                Resource: !Ref ClusterArn
              - Effect: Allow
                Action: [sqs:GetQueueAttributes, sqs:GetQueueUrl, sqs:SendMessage]
                Resource: !Ref JobQueueArn
              - Effect: Allow
                Action: [cloudwatch:GetMetricData, cloudwatch:GetMetricStatistics, cloudwatch:ListMetrics]
                Resource: "*"

Outputs:
  JobRoleArn: {Value: !GetAtt JobRole.Outputs.Arn}
  McpRoleArn: {Condition: HasMcpRole, Value: !GetAtt McpRole.Arn}
