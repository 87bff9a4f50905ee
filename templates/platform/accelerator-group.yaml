AWSTemplateFormatVersion: "2010-09-09"
Transform: AWS::Serverless-2016-10-31
Description: gco platform - removes Global Accelerator's security group before its VPC is deleted

Parameters:
  VpcId: {Type: String}
  Architecture: {Type: String}
  LogRetentionDays: {Type: Number}
  RetainLogs: {Type: String, Default: "false"}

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

  Remover:
    Type: AWS::Serverless::Function
    Metadata:
      checkov:
        skip:
          - {id: CKV_AWS_115, comment: "Reserving concurrency fails in an account with a low quota, and a cap would delay answers."}
          - {id: CKV_AWS_116, comment: "Its caller learns of a failure, and a queue would keep signed response URLs."}
          - {id: CKV_AWS_117, comment: "It calls only AWS, and runs while the VPC is being deleted."}
    Properties:
      Description: Deletes the security group that Global Accelerator leaves in a VPC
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
            # This call takes no resource.
            - Effect: Allow
              Action: ec2:DescribeSecurityGroups
              Resource: "*"
            - Effect: Allow
              Action: ec2:DeleteSecurityGroup
              Resource: !Sub "arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:security-group/*"
              Condition:
                ArnEquals: {ec2:Vpc: !Sub "arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:vpc/${VpcId}"}

  Group:
    Type: Custom::AcceleratorSecurityGroup
    DependsOn: RemoverEventInvokeConfig
    Properties:
      ServiceToken: !GetAtt Remover.Arn
      VpcId: !Ref VpcId
