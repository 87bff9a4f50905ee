AWSTemplateFormatVersion: "2010-09-09"
Description: gco platform - the job queue and its dead-letter queue

Parameters:
  ProjectName: {Type: String}

Resources:
  DeadLetters:
    Type: AWS::SQS::Queue
    Metadata:
      checkov:
        skip:
          - {id: CKV_AWS_27, comment: "It is encrypted by SQS's own key, which the check does not recognise."}
    Properties:
      QueueName: !Sub "${ProjectName}-jobs-dlq-${AWS::Region}"
      MessageRetentionPeriod: 1209600
      SqsManagedSseEnabled: true

  DeadLettersPolicy:
    Type: AWS::SQS::QueuePolicy
    Properties:
      Queues: [!Ref DeadLetters]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Deny
            Principal: "*"
            Action: sqs:*
            Resource: !GetAtt DeadLetters.Arn
            Condition:
              Bool: {aws:SecureTransport: "false"}

  Jobs:
    Type: AWS::SQS::Queue
    Metadata:
      checkov:
        skip:
          - {id: CKV_AWS_27, comment: "It is encrypted by SQS's own key, which the check does not recognise."}
    Properties:
      QueueName: !Sub "${ProjectName}-jobs-${AWS::Region}"
      VisibilityTimeout: 300
      MessageRetentionPeriod: 604800
      SqsManagedSseEnabled: true
      RedrivePolicy: {deadLetterTargetArn: !GetAtt DeadLetters.Arn, maxReceiveCount: 3}

  JobsPolicy:
    Type: AWS::SQS::QueuePolicy
    Properties:
      Queues: [!Ref Jobs]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Deny
            Principal: "*"
            Action: sqs:*
            Resource: !GetAtt Jobs.Arn
            Condition:
              Bool: {aws:SecureTransport: "false"}

Outputs:
  JobQueueUrl: {Value: !Ref Jobs}
  JobQueueArn: {Value: !GetAtt Jobs.Arn}
  JobDlqUrl: {Value: !Ref DeadLetters}
  JobDlqArn: {Value: !GetAtt DeadLetters.Arn}
