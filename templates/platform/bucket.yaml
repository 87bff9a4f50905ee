AWSTemplateFormatVersion: "2010-09-09"
Description: gco platform - the regional bucket, with its key, access logs and SSM entries

Metadata:
  cfn-lint:
    config:
      ignore_checks: [W3002] # `sam deploy` uploads the nested templates.

Parameters:
  ProjectName: {Type: String}
  AccessLogRetentionDays: {Type: Number}
  EmptyBucketsOnDelete: {Type: String}
  Architecture: {Type: String}
  LogRetentionDays: {Type: Number}
  RetainLogs: {Type: String, Default: "false"}

Resources:
  Key:
    Type: AWS::KMS::Key
    Properties:
      Description: !Sub "Encrypts the regional bucket of ${ProjectName}"
      EnableKeyRotation: true
      KeyPolicy:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal: {AWS: !Sub "arn:${AWS::Partition}:iam::${AWS::AccountId}:root"}
            Action: kms:*
            Resource: "*"
      PendingWindowInDays: 7

  AccessLogs:
    Type: AWS::S3::Bucket
    Metadata:
      checkov:
        skip:
          - {id: CKV_AWS_18, comment: "This is where access logs go."}
    Properties:
      # S3 cannot deliver access logs to a bucket that defaults to a KMS key.
      BucketEncryption:
        ServerSideEncryptionConfiguration:
          - ServerSideEncryptionByDefault: {SSEAlgorithm: AES256}
      VersioningConfiguration: {Status: Enabled}
      PublicAccessBlockConfiguration:
        BlockPublicAcls: true
        BlockPublicPolicy: true
        IgnorePublicAcls: true
        RestrictPublicBuckets: true
      LifecycleConfiguration:
        Rules:
          - Id: expire
            Status: Enabled
            ExpirationInDays: !Ref AccessLogRetentionDays
            NoncurrentVersionExpiration: {NoncurrentDays: 1}

  EmptyAccessLogs:
    Type: AWS::CloudFormation::Stack
    Properties:
      TemplateURL: bucket-emptier.yaml
      Parameters:
        BucketName: !Ref AccessLogs
        Enabled: !Ref EmptyBucketsOnDelete
        Architecture: !Ref Architecture
        LogRetentionDays: !Ref LogRetentionDays
        RetainLogs: !Ref RetainLogs

  # Deleted before the logs are emptied, so that no late delivery fills the bucket again.
  AccessLogsPolicy:
    Type: AWS::S3::BucketPolicy
    DependsOn: EmptyAccessLogs
    Properties:
      Bucket: !Ref AccessLogs
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal: {Service: logging.s3.amazonaws.com}
            Action: s3:PutObject
            Resource: !Sub "${AccessLogs.Arn}/regional-shared/*"
            Condition:
              StringEquals: {aws:SourceAccount: !Ref AWS::AccountId}
          - Sid: RequireTls
            Effect: Deny
            Principal: "*"
            Action: s3:*
            Resource: [!GetAtt AccessLogs.Arn, !Sub "${AccessLogs.Arn}/*"]
            Condition:
              Bool: {aws:SecureTransport: "false"}

  Bucket:
    Type: AWS::S3::Bucket
    DependsOn: AccessLogsPolicy
    Properties:
      BucketName: !Sub "${ProjectName}-regional-shared-${AWS::AccountId}-${AWS::Region}"
      BucketEncryption:
        ServerSideEncryptionConfiguration:
          - BucketKeyEnabled: true
            ServerSideEncryptionByDefault: {SSEAlgorithm: aws:kms, KMSMasterKeyID: !GetAtt Key.Arn}
      VersioningConfiguration: {Status: Enabled}
      PublicAccessBlockConfiguration:
        BlockPublicAcls: true
        BlockPublicPolicy: true
        IgnorePublicAcls: true
        RestrictPublicBuckets: true
      LoggingConfiguration: {DestinationBucketName: !Ref AccessLogs, LogFilePrefix: regional-shared/}

  BucketPolicy:
    Type: AWS::S3::BucketPolicy
    Properties:
      Bucket: !Ref Bucket
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Sid: RequireTls
            Effect: Deny
            Principal: "*"
            Action: s3:*
            Resource: [!GetAtt Bucket.Arn, !Sub "${Bucket.Arn}/*"]
            Condition:
              Bool: {aws:SecureTransport: "false"}

  EmptyBucket:
    Type: AWS::CloudFormation::Stack
    Properties:
      TemplateURL: bucket-emptier.yaml
      Parameters:
        BucketName: !Ref Bucket
        Enabled: !Ref EmptyBucketsOnDelete
        Architecture: !Ref Architecture
        LogRetentionDays: !Ref LogRetentionDays
        RetainLogs: !Ref RetainLogs

  NameEntry:
    Type: AWS::SSM::Parameter
    Properties:
      Name: !Sub "/${ProjectName}/regional-shared-bucket/name"
      Type: String
      Value: !Ref Bucket

  ArnEntry:
    Type: AWS::SSM::Parameter
    Properties:
      Name: !Sub "/${ProjectName}/regional-shared-bucket/arn"
      Type: String
      Value: !GetAtt Bucket.Arn

  RegionEntry:
    Type: AWS::SSM::Parameter
    Properties:
      Name: !Sub "/${ProjectName}/regional-shared-bucket/region"
      Type: String
      Value: !Ref AWS::Region

Outputs:
  BucketName: {Value: !Ref Bucket}
  KeyArn: {Value: !GetAtt Key.Arn}
