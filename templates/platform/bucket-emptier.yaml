AWSTemplateFormatVersion: "2010-09-09"
Transform: AWS::Serverless-2016-10-31
Description: gco platform - empties one bucket when the stack is deleted

Parameters:
  BucketName: {Type: String}
  Enabled: {Type: String}
  Architecture: {Type: String}
  LogRetentionDays: {Type: Number}
  RetainLogs: {Type: String, Default: "false"}

Conditions:
  RetainsLogs: !Equals [!Ref RetainLogs, "true"]
  IsEnabled: !Equals [!Ref Enabled, "true"]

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

  Function:
    Type: AWS::Serverless::Function
    Metadata:
      checkov:
        skip:
          - {id: CKV_AWS_115, comment: "Reserving concurrency fails in an account with a low quota, and a cap would delay answers."}
          - {id: CKV_AWS_116, comment: "Its caller learns of a failure, and a queue would keep signed response URLs."}
          - {id: CKV_AWS_117, comment: "It calls only AWS, and must answer even when the VPC is broken."}
          - {id: CKV_AWS_173, comment: "The variables hold no secret."}
    Properties:
      Description: Empties a bucket, versions too, when its stack is deleted
      CodeUri: ../../target/functions/platform-resources.zip
      Runtime: provided.al2023
      Handler: bootstrap
      Architectures: [!Ref Architecture]
      MemorySize: 256
      Tracing: Active
      LoggingConfig: {LogGroup: !Ref Logs}
      # CloudFormation stops waiting after an hour; Lambda would deliver a throttled request for six.
      EventInvokeConfig: {MaximumEventAgeInSeconds: 3600}
      Timeout: 900
      Environment:
        Variables:
          STATE_BUCKET: !Ref BucketName
      Policies:
        - Statement:
            - Effect: Allow
              Action: [s3:DeleteObject, s3:DeleteObjectVersion, s3:ListBucket, s3:ListBucketVersions]
              Resource: [!Sub "arn:${AWS::Partition}:s3:::${BucketName}", !Sub "arn:${AWS::Partition}:s3:::${BucketName}/*"]
            - Effect: Allow
              Action: cloudformation:DescribeStacks
              Resource: !Ref AWS::StackId

  # The condition is here, not on this whole stack: the function spares the bucket when an update removes it.
  Empty:
    Type: Custom::EmptyBucket
    DependsOn: FunctionEventInvokeConfig
    Condition: IsEnabled
    Properties:
      ServiceToken: !GetAtt Function.Arn
      BucketName: !Ref BucketName
