AWSTemplateFormatVersion: "2010-09-09"
Description: gco platform - a separate role for each of GCO's services

Metadata:
  cfn-lint:
    config:
      ignore_checks: [W3002] # `sam deploy` uploads the nested templates.

Parameters:
  ProjectName: {Type: String}
  ClusterName: {Type: String}
  OidcIssuer: {Type: String}
  GlobalRegion: {Type: String}
  AuthSecretArn: {Type: String}
  JobQueueArn: {Type: String}
  CostReportBucket: {Type: String}
  MonitoringRegion: {Type: String, Default: ""}

Conditions:
  HasMonitoringRegion: !Not [!Equals [!Ref MonitoringRegion, ""]]
  HasCostBucket: !Not [!Equals [!Ref CostReportBucket, ""]]

Resources:
  AuthSecretPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: [secretsmanager:DescribeSecret, secretsmanager:GetSecretValue]
            # The ARN may be given without the six characters that Secrets Manager appends.
            Resource: [!Ref AuthSecretArn, !Sub "${AuthSecretArn}-??????"]

  HealthMonitorPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: [ssm:GetParameter, ssm:PutParameter]
            Resource: !Sub "arn:${AWS::Partition}:ssm:${GlobalRegion}:${AWS::AccountId}:parameter/${ProjectName}/alb-hostname-${AWS::Region}"
          - Effect: Allow
            Action: [dynamodb:Query, dynamodb:Scan]
            Resource:
              - !Sub "arn:${AWS::Partition}:dynamodb:${GlobalRegion}:${AWS::AccountId}:table/${ProjectName}-webhooks"
              - !Sub "arn:${AWS::Partition}:dynamodb:${GlobalRegion}:${AWS::AccountId}:table/${ProjectName}-webhooks/index/namespace-index"
          - Effect: Allow
            Action: cloudwatch:PutMetricData
            Resource: "*"
            Condition:
              StringEquals: {cloudwatch:namespace: GCO/HealthMonitor}

  HealthMonitorRole:
    Type: AWS::CloudFormation::Stack
    Properties:
      TemplateURL: workload-role.yaml
      Parameters:
        ClusterName: !Ref ClusterName
        OidcIssuer: !Ref OidcIssuer
        Namespace: gco-system
        ServiceAccount: gco-health-monitor-sa
        PolicyArns: !Sub "${HealthMonitorPolicy},${AuthSecretPolicy}"

  ManifestProcessorPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: [sqs:DeleteMessage, sqs:ReceiveMessage]
            Resource: !Ref JobQueueArn
          - Effect: Allow
            Action: [dynamodb:GetItem, dynamodb:PutItem, dynamodb:UpdateItem, dynamodb:Query, dynamodb:Scan, dynamodb:DeleteItem]
            Resource:
              - !Sub "arn:${AWS::Partition}:dynamodb:${GlobalRegion}:${AWS::AccountId}:table/${ProjectName}-job-templates"
              - !Sub "arn:${AWS::Partition}:dynamodb:${GlobalRegion}:${AWS::AccountId}:table/${ProjectName}-job-templates/index/*"
              - !Sub "arn:${AWS::Partition}:dynamodb:${GlobalRegion}:${AWS::AccountId}:table/${ProjectName}-webhooks"
              - !Sub "arn:${AWS::Partition}:dynamodb:${GlobalRegion}:${AWS::AccountId}:table/${ProjectName}-webhooks/index/*"
          - Effect: Allow
            Action: [dynamodb:GetItem, dynamodb:PutItem, dynamodb:UpdateItem, dynamodb:Query, dynamodb:Scan]
            Resource:
              - !Sub "arn:${AWS::Partition}:dynamodb:${GlobalRegion}:${AWS::AccountId}:table/${ProjectName}-jobs"
              - !Sub "arn:${AWS::Partition}:dynamodb:${GlobalRegion}:${AWS::AccountId}:table/${ProjectName}-jobs/index/*"
          - Effect: Allow
            Action: ec2:DescribeSpotPriceHistory
            Resource: "*"
          - Effect: Allow
            Action: cloudwatch:PutMetricData
            Resource: "*"
            Condition:
              StringEquals: {cloudwatch:namespace: GCO/ManifestProcessor}

  ManifestProcessorRole:
    Type: AWS::CloudFormation::Stack
    Properties:
      TemplateURL: workload-role.yaml
      Parameters:
        ClusterName: !Ref ClusterName
        OidcIssuer: !Ref OidcIssuer
        Namespace: gco-system
        ServiceAccount: gco-manifest-processor-sa
        PolicyArns: !Sub "${ManifestProcessorPolicy},${AuthSecretPolicy}"

  InferenceProxyPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: dynamodb:GetItem
            Resource:
              - !Sub "arn:${AWS::Partition}:dynamodb:${GlobalRegion}:${AWS::AccountId}:table/${ProjectName}-inference-endpoints"

  InferenceProxyRole:
    Type: AWS::CloudFormation::Stack
    Properties:
      TemplateURL: workload-role.yaml
      Parameters:
        ClusterName: !Ref ClusterName
        OidcIssuer: !Ref OidcIssuer
        Namespace: gco-system
        ServiceAccount: gco-inference-proxy-sa
        PolicyArns: !Sub "${InferenceProxyPolicy},${AuthSecretPolicy}"

  CostMonitorPolicy:
    Type: AWS::IAM::ManagedPolicy
    Condition: HasCostBucket
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: [s3:GetBucketLocation, s3:GetObject, s3:ListBucket, s3:PutObject]
            Resource: [!Sub "arn:${AWS::Partition}:s3:::${CostReportBucket}", !Sub "arn:${AWS::Partition}:s3:::${CostReportBucket}/*"]
          - Effect: Allow
            Action: [kms:Decrypt, kms:DescribeKey, kms:GenerateDataKey]
            Resource: !Sub
              - "arn:${AWS::Partition}:kms:${Region}:${AWS::AccountId}:key/*"
              - Region: !If [HasMonitoringRegion, !Ref MonitoringRegion, !Ref GlobalRegion]
            Condition:
              # KMS uses this suffix in every partition.
              StringEquals:
                kms:ViaService: !Sub
                  - "s3.${Region}.amazonaws.com"
                  - Region: !If [HasMonitoringRegion, !Ref MonitoringRegion, !Ref GlobalRegion]

  CostMonitorRole:
    Type: AWS::CloudFormation::Stack
    Condition: HasCostBucket
    Properties:
      TemplateURL: workload-role.yaml
      Parameters:
        ClusterName: !Ref ClusterName
        OidcIssuer: !Ref OidcIssuer
        Namespace: gco-system
        ServiceAccount: gco-cost-monitor-sa
        PolicyArns: !Ref CostMonitorPolicy
        PodIdentity: "false"

  # For the role of a function in the VPC that passes signed requests to the load balancer.
  ApiBridgePolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: [secretsmanager:DescribeSecret, secretsmanager:GetSecretValue]
            Resource: [!Ref AuthSecretArn, !Sub "${AuthSecretArn}-??????"]
          - Effect: Allow
            Action: ssm:GetParameter
            Resource:
              - !Sub "arn:${AWS::Partition}:ssm:${GlobalRegion}:${AWS::AccountId}:parameter/${ProjectName}/alb-hostname-${AWS::Region}"
              - !Sub "arn:${AWS::Partition}:ssm:${GlobalRegion}:${AWS::AccountId}:parameter/${ProjectName}/backend-tls/root-ca.pem"
          # To check that the host name is this cluster's. These calls take no resource.
          - Effect: Allow
            Action: [elasticloadbalancing:DescribeLoadBalancers, elasticloadbalancing:DescribeTags]
            Resource: "*"

Outputs:
  ApiBridgePolicyArn: {Value: !Ref ApiBridgePolicy}
  HealthMonitorRoleArn: {Value: !GetAtt HealthMonitorRole.Outputs.Arn}
  ManifestProcessorRoleArn: {Value: !GetAtt ManifestProcessorRole.Outputs.Arn}
  InferenceProxyRoleArn: {Value: !GetAtt InferenceProxyRole.Outputs.Arn}
  CostMonitorRoleArn: {Condition: HasCostBucket, Value: !GetAtt CostMonitorRole.Outputs.Arn}
