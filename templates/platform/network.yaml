AWSTemplateFormatVersion: "2010-09-09"
Description: gco platform - a VPC over two to six zones, with two NAT gateways and flow logs

Metadata:
  cfn-lint:
    config:
      ignore_checks: [W3002] # `sam deploy` uploads the nested templates.

Parameters:
  ProjectName: {Type: String}
  VpcCidr: {Type: String}
  SubnetHostBits: {Type: Number}
  ZoneId1: {Type: String}
  ZoneId2: {Type: String}
  ZoneId3: {Type: String, Default: ""}
  ZoneId4: {Type: String, Default: ""}
  ZoneId5: {Type: String, Default: ""}
  ZoneId6: {Type: String, Default: ""}
  EnableVpcEndpoints: {Type: String}
  Architecture: {Type: String}
  LogRetentionDays: {Type: Number}
  RetainLogs: {Type: String, Default: "false"}

Conditions:
  RetainsLogs: !Equals [!Ref RetainLogs, "true"]
  HasEndpoints: !Equals [!Ref EnableVpcEndpoints, "true"]
  HasZone3: !Not [!Equals [!Ref ZoneId3, ""]]
  HasZone4: !Not [!Equals [!Ref ZoneId4, ""]]
  HasZone5: !Not [!Equals [!Ref ZoneId5, ""]]
  HasZone6: !Not [!Equals [!Ref ZoneId6, ""]]
  # EKS refuses cluster subnets in three zones.
  EksSkips1: !Or [!Equals [!Ref ZoneId1, use1-az3], !Equals [!Ref ZoneId1, usw1-az2], !Equals [!Ref ZoneId1, cac1-az3]]
  EksSkips2: !Or [!Equals [!Ref ZoneId2, use1-az3], !Equals [!Ref ZoneId2, usw1-az2], !Equals [!Ref ZoneId2, cac1-az3]]
  EksSkips3: !Or [!Equals [!Ref ZoneId3, use1-az3], !Equals [!Ref ZoneId3, usw1-az2], !Equals [!Ref ZoneId3, cac1-az3], !Not [!Condition HasZone3]]
  EksSkips4: !Or [!Equals [!Ref ZoneId4, use1-az3], !Equals [!Ref ZoneId4, usw1-az2], !Equals [!Ref ZoneId4, cac1-az3], !Not [!Condition HasZone4]]
  EksSkips5: !Or [!Equals [!Ref ZoneId5, use1-az3], !Equals [!Ref ZoneId5, usw1-az2], !Equals [!Ref ZoneId5, cac1-az3], !Not [!Condition HasZone5]]
  EksSkips6: !Or [!Equals [!Ref ZoneId6, use1-az3], !Equals [!Ref ZoneId6, usw1-az2], !Equals [!Ref ZoneId6, cac1-az3], !Not [!Condition HasZone6]]

Resources:
  Vpc:
    Type: AWS::EC2::VPC
    Properties:
      CidrBlock: !Ref VpcCidr
      EnableDnsSupport: true
      EnableDnsHostnames: true
      Tags:
        - {Key: Name, Value: !Sub "${ProjectName}-${AWS::Region}"}

  # Unconditional, since the group outlives the setting that brought it.
  AcceleratorGroup:
    Type: AWS::CloudFormation::Stack
    Properties:
      TemplateURL: accelerator-group.yaml
      Parameters:
        VpcId: !Ref Vpc
        Architecture: !Ref Architecture
        LogRetentionDays: !Ref LogRetentionDays
        RetainLogs: !Ref RetainLogs

  InternetGateway:
    Type: AWS::EC2::InternetGateway

  InternetAttachment:
    Type: AWS::EC2::VPCGatewayAttachment
    Properties:
      VpcId: !Ref Vpc
      InternetGatewayId: !Ref InternetGateway

  PublicRouteTable:
    Type: AWS::EC2::RouteTable
    Properties:
      VpcId: !Ref Vpc

  RouteToInternet:
    Type: AWS::EC2::Route
    DependsOn: InternetAttachment
    Properties:
      RouteTableId: !Ref PublicRouteTable
      DestinationCidrBlock: 0.0.0.0/0
      GatewayId: !Ref InternetGateway

  # Each zone has its own two of twelve ranges.
  Zone1:
    Type: AWS::CloudFormation::Stack
    DependsOn: RouteToInternet
    Properties:
      TemplateURL: zone.yaml
      Parameters:
        ProjectName: !Ref ProjectName
        VpcId: !Ref Vpc
        ZoneId: !Ref ZoneId1
        PublicCidr: !Select [0, !Cidr [!Ref VpcCidr, 12, !Ref SubnetHostBits]]
        PrivateCidr: !Select [6, !Cidr [!Ref VpcCidr, 12, !Ref SubnetHostBits]]
        PublicRouteTableId: !Ref PublicRouteTable

  Zone2:
    Type: AWS::CloudFormation::Stack
    DependsOn: RouteToInternet
    Properties:
      TemplateURL: zone.yaml
      Parameters:
        ProjectName: !Ref ProjectName
        VpcId: !Ref Vpc
        ZoneId: !Ref ZoneId2
        PublicCidr: !Select [1, !Cidr [!Ref VpcCidr, 12, !Ref SubnetHostBits]]
        PrivateCidr: !Select [7, !Cidr [!Ref VpcCidr, 12, !Ref SubnetHostBits]]
        PublicRouteTableId: !Ref PublicRouteTable

  Zone3:
    Type: AWS::CloudFormation::Stack
    Condition: HasZone3
    Properties:
      TemplateURL: zone.yaml
      Parameters:
        ProjectName: !Ref ProjectName
        VpcId: !Ref Vpc
        ZoneId: !Ref ZoneId3
        PublicCidr: !Select [2, !Cidr [!Ref VpcCidr, 12, !Ref SubnetHostBits]]
        PrivateCidr: !Select [8, !Cidr [!Ref VpcCidr, 12, !Ref SubnetHostBits]]
        PublicRouteTableId: !Ref PublicRouteTable
        NatGatewayId: !GetAtt Zone1.Outputs.NatGatewayId

  Zone4:
    Type: AWS::CloudFormation::Stack
    Condition: HasZone4
    Properties:
      TemplateURL: zone.yaml
      Parameters:
        ProjectName: !Ref ProjectName
        VpcId: !Ref Vpc
        ZoneId: !Ref ZoneId4
        PublicCidr: !Select [3, !Cidr [!Ref VpcCidr, 12, !Ref SubnetHostBits]]
        PrivateCidr: !Select [9, !Cidr [!Ref VpcCidr, 12, !Ref SubnetHostBits]]
        PublicRouteTableId: !Ref PublicRouteTable
        NatGatewayId: !GetAtt Zone2.Outputs.NatGatewayId

  Zone5:
    Type: AWS::CloudFormation::Stack
    Condition: HasZone5
    Properties:
      TemplateURL: zone.yaml
      Parameters:
        ProjectName: !Ref ProjectName
        VpcId: !Ref Vpc
        ZoneId: !Ref ZoneId5
        PublicCidr: !Select [4, !Cidr [!Ref VpcCidr, 12, !Ref SubnetHostBits]]
        PrivateCidr: !Select [10, !Cidr [!Ref VpcCidr, 12, !Ref SubnetHostBits]]
        PublicRouteTableId: !Ref PublicRouteTable
        NatGatewayId: !GetAtt Zone1.Outputs.NatGatewayId

  Zone6:
    Type: AWS::CloudFormation::Stack
    Condition: HasZone6
    Properties:
      TemplateURL: zone.yaml
      Parameters:
        ProjectName: !Ref ProjectName
        VpcId: !Ref Vpc
        ZoneId: !Ref ZoneId6
        PublicCidr: !Select [5, !Cidr [!Ref VpcCidr, 12, !Ref SubnetHostBits]]
        PrivateCidr: !Select [11, !Cidr [!Ref VpcCidr, 12, !Ref SubnetHostBits]]
        PublicRouteTableId: !Ref PublicRouteTable
        NatGatewayId: !GetAtt Zone2.Outputs.NatGatewayId

  Endpoints:
    Type: AWS::CloudFormation::Stack
    Condition: HasEndpoints
    Properties:
      TemplateURL: endpoints.yaml
      Parameters:
        VpcId: !Ref Vpc
        VpcCidr: !Ref VpcCidr
        # Few services have endpoints in the zones that EKS refuses.
        SubnetIds: !Join
          - ","
          - - !If [EksSkips1, !Ref AWS::NoValue, !GetAtt Zone1.Outputs.PrivateSubnetId]
            - !If [EksSkips2, !Ref AWS::NoValue, !GetAtt Zone2.Outputs.PrivateSubnetId]
            - !If [EksSkips3, !Ref AWS::NoValue, !GetAtt Zone3.Outputs.PrivateSubnetId]
            - !If [EksSkips4, !Ref AWS::NoValue, !GetAtt Zone4.Outputs.PrivateSubnetId]
            - !If [EksSkips5, !Ref AWS::NoValue, !GetAtt Zone5.Outputs.PrivateSubnetId]
            - !If [EksSkips6, !Ref AWS::NoValue, !GetAtt Zone6.Outputs.PrivateSubnetId]
        RouteTableIds: !Join
          - ","
          - - !GetAtt Zone1.Outputs.PrivateRouteTableId
            - !GetAtt Zone2.Outputs.PrivateRouteTableId
            - !If [HasZone3, !GetAtt Zone3.Outputs.PrivateRouteTableId, !Ref AWS::NoValue]
            - !If [HasZone4, !GetAtt Zone4.Outputs.PrivateRouteTableId, !Ref AWS::NoValue]
            - !If [HasZone5, !GetAtt Zone5.Outputs.PrivateRouteTableId, !Ref AWS::NoValue]
            - !If [HasZone6, !GetAtt Zone6.Outputs.PrivateRouteTableId, !Ref AWS::NoValue]

  FlowLogs:
    Type: AWS::Logs::LogGroup
    DeletionPolicy: !If [RetainsLogs, Retain, Delete]
    UpdateReplacePolicy: !If [RetainsLogs, Retain, Delete]
    Metadata:
      checkov:
        skip:
          - {id: CKV_AWS_158, comment: "CloudWatch's own key is enough, as no secret is logged."}
    Properties:
      RetentionInDays: !Ref LogRetentionDays

  FlowLogRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Principal: {Service: vpc-flow-logs.amazonaws.com}, Action: sts:AssumeRole}
      Policies:
        - PolicyName: deliver
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [logs:CreateLogStream, logs:DescribeLogStreams, logs:PutLogEvents]
                Resource: !GetAtt FlowLogs.Arn
              # This call takes no resource.
              - Effect: Allow
                Action: logs:DescribeLogGroups
                Resource: "*"

  FlowLog:
    Type: AWS::EC2::FlowLog
    Properties:
      ResourceType: VPC
      ResourceId: !Ref Vpc
      TrafficType: ALL
      LogGroupName: !Ref FlowLogs
      DeliverLogsPermissionArn: !GetAtt FlowLogRole.Arn

Outputs:
  VpcId: {Value: !Ref Vpc}
  PublicSubnetIds:
    Value: !Join
      - ","
      - - !GetAtt Zone1.Outputs.PublicSubnetId
        - !GetAtt Zone2.Outputs.PublicSubnetId
        - !If [HasZone3, !GetAtt Zone3.Outputs.PublicSubnetId, !Ref AWS::NoValue]
        - !If [HasZone4, !GetAtt Zone4.Outputs.PublicSubnetId, !Ref AWS::NoValue]
        - !If [HasZone5, !GetAtt Zone5.Outputs.PublicSubnetId, !Ref AWS::NoValue]
        - !If [HasZone6, !GetAtt Zone6.Outputs.PublicSubnetId, !Ref AWS::NoValue]
  PrivateSubnetIds:
    Value: !Join
      - ","
      - - !GetAtt Zone1.Outputs.PrivateSubnetId
        - !GetAtt Zone2.Outputs.PrivateSubnetId
        - !If [HasZone3, !GetAtt Zone3.Outputs.PrivateSubnetId, !Ref AWS::NoValue]
        - !If [HasZone4, !GetAtt Zone4.Outputs.PrivateSubnetId, !Ref AWS::NoValue]
        - !If [HasZone5, !GetAtt Zone5.Outputs.PrivateSubnetId, !Ref AWS::NoValue]
        - !If [HasZone6, !GetAtt Zone6.Outputs.PrivateSubnetId, !Ref AWS::NoValue]
  ClusterSubnetIds:
    Description: The private subnets that EKS accepts
    Value: !Join
      - ","
      - - !If [EksSkips1, !Ref AWS::NoValue, !GetAtt Zone1.Outputs.PrivateSubnetId]
        - !If [EksSkips2, !Ref AWS::NoValue, !GetAtt Zone2.Outputs.PrivateSubnetId]
        - !If [EksSkips3, !Ref AWS::NoValue, !GetAtt Zone3.Outputs.PrivateSubnetId]
        - !If [EksSkips4, !Ref AWS::NoValue, !GetAtt Zone4.Outputs.PrivateSubnetId]
        - !If [EksSkips5, !Ref AWS::NoValue, !GetAtt Zone5.Outputs.PrivateSubnetId]
        - !If [EksSkips6, !Ref AWS::NoValue, !GetAtt Zone6.Outputs.PrivateSubnetId]
