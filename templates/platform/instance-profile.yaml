AWSTemplateFormatVersion: "2010-09-09"
Transform: AWS::Serverless-2016-10-31
Description: gco platform - holds back the node role's delete until Auto Mode has let go of it

Parameters:
  ClusterName: {Type: String}
  RoleName: {Type: String}
  Architecture: {Type: String}
  LogRetentionDays: {Type: Number}
  RetainLogs: {Type: String}

Conditions:
  RetainsLogs: !Equals [!Ref RetainLogs, "true"]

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

  Watcher:
    Type: AWS::Serverless::Function
    Metadata:
      checkov:
        skip:
          - {id: CKV_AWS_115, comment: "Reserving concurrency fails in an account with a low quota, and a cap would delay answers."}
          - {id: CKV_AWS_116, comment: "Its caller learns of a failure, and a queue would keep signed response URLs."}
          - {id: CKV_AWS_117, comment: "It calls only AWS, and runs after the cluster has gone."}
    Properties:
      Description: Waits until a deleted cluster's node role is in no instance profile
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
      Policies:
        - Statement:
            - Effect: Allow
              Action: eks:DescribeCluster
              Resource: !Sub "arn:${AWS::Partition}:eks:${AWS::Region}:${AWS::AccountId}:cluster/${ClusterName}"
            - Effect: Allow
              Action: iam:ListInstanceProfilesForRole
              Resource: !Sub "arn:${AWS::Partition}:iam::${AWS::AccountId}:role/${RoleName}"

  Wait:
    Type: Custom::InstanceProfileWait
    DependsOn: WatcherEventInvokeConfig
    Properties:
      ServiceToken: !GetAtt Watcher.Arn
      ClusterName: !Ref ClusterName
      RoleName: !Ref RoleName
