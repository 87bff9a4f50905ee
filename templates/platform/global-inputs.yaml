AWSTemplateFormatVersion: "2010-09-09"
Transform: AWS::Serverless-2016-10-31
Description: gco platform - reads the inputs that are set to "ssm" from the global region

Parameters:
  ProjectName: {Type: String}
  GlobalRegion: {Type: String}
  CertificateArn: {Type: String}
  EndpointGroupArn: {Type: String}
  SharedBucket: {Type: String}
  DeploymentTimestamp: {Type: String}
  Architecture: {Type: String}
  LogRetentionDays: {Type: Number}
  RetainLogs: {Type: String, Default: "false"}

Conditions:
  RetainsLogs: !Equals [!Ref RetainLogs, "true"]
  ReadsCertificate: !Equals [!Ref CertificateArn, ssm]
  ReadsEndpointGroup: !Equals [!Ref EndpointGroupArn, ssm]
  ReadsSharedBucket: !Equals [!Ref SharedBucket, ssm]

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

  Reader:
    Type: AWS::Serverless::Function
    Metadata:
      checkov:
        skip:
          - {id: CKV_AWS_115, comment: "Reserving concurrency fails in an account with a low quota, and a cap would delay answers."}
          - {id: CKV_AWS_116, comment: "Its caller learns of a failure, and a queue would keep signed response URLs."}
          - {id: CKV_AWS_117, comment: "It calls only AWS, and must answer even when the VPC is broken."}
    Properties:
      Description: Reads SSM parameters of another region
      CodeUri: ../../target/functions/platform-resources.zip
      Runtime: provided.al2023
      Handler: bootstrap
      Architectures: [!Ref Architecture]
      MemorySize: 256
      Tracing: Active
      LoggingConfig: {LogGroup: !Ref Logs}
      # CloudFormation stops waiting after an hour; Lambda would deliver a throttled request for six.
      EventInvokeConfig: {MaximumEventAgeInSeconds: 3600}
      Timeout: 60
      Policies:
        - Statement:
            - Effect: Allow
              Action: ssm:GetParameter
              Resource: !Sub "arn:${AWS::Partition}:ssm:*:${AWS::AccountId}:parameter/${ProjectName}/*"

  Values:
    Type: Custom::SsmValues
    DependsOn: ReaderEventInvokeConfig
    Properties:
      ServiceToken: !GetAtt Reader.Arn
      Region: !Ref GlobalRegion
      Refresh: !Ref DeploymentTimestamp
      Names:
        CertificateArn: !If [ReadsCertificate, !Sub "/${ProjectName}/backend-tls/certificate-arn/${AWS::Region}", !Ref AWS::NoValue]
        EndpointGroupArn: !If [ReadsEndpointGroup, !Sub "/${ProjectName}/endpoint-group-${AWS::Region}-arn", !Ref AWS::NoValue]
        SharedBucket: !If [ReadsSharedBucket, !Sub "/${ProjectName}/cluster-shared-bucket/name", !Ref AWS::NoValue]
        SharedBucketRegion: !If [ReadsSharedBucket, !Sub "/${ProjectName}/cluster-shared-bucket/region", !Ref AWS::NoValue]

Outputs:
  CertificateArn: {Condition: ReadsCertificate, Value: !GetAtt Values.CertificateArn}
  EndpointGroupArn: {Condition: ReadsEndpointGroup, Value: !GetAtt Values.EndpointGroupArn}
  SharedBucket: {Condition: ReadsSharedBucket, Value: !GetAtt Values.SharedBucket}
  SharedBucketRegion: {Condition: ReadsSharedBucket, Value: !GetAtt Values.SharedBucketRegion}
