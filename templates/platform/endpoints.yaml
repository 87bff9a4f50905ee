AWSTemplateFormatVersion: "2010-09-09"
Description: gco platform - VPC endpoints for S3, ECR, STS, Secrets Manager, SSM and CloudWatch

Parameters:
  VpcId: {Type: String}
  VpcCidr: {Type: String}
  SubnetIds: {Type: CommaDelimitedList}
  RouteTableIds: {Type: CommaDelimitedList}

Conditions:
  # There, the names of some services begin with "cn.".
  InChina: !Equals [!Ref AWS::Partition, aws-cn]

Resources:
  SecurityGroup:
    Type: AWS::EC2::SecurityGroup
    Properties:
      GroupDescription: Interface endpoints
      VpcId: !Ref VpcId
      SecurityGroupIngress:
        - {Description: HTTPS from the VPC, IpProtocol: tcp, FromPort: 443, ToPort: 443, CidrIp: !Ref VpcCidr}

  S3:
    Type: AWS::EC2::VPCEndpoint
    Properties:
      ServiceName: !Sub "com.amazonaws.${AWS::Region}.s3"
      VpcEndpointType: Gateway
      VpcId: !Ref VpcId
      RouteTableIds: !Ref RouteTableIds

  EcrApi:
    Type: AWS::EC2::VPCEndpoint
    Properties:
      ServiceName: !Sub ["${Cn}com.amazonaws.${AWS::Region}.ecr.api", Cn: !If [InChina, cn., ""]]
      VpcEndpointType: Interface
      PrivateDnsEnabled: true
      VpcId: !Ref VpcId
      SubnetIds: !Ref SubnetIds
      SecurityGroupIds: [!Ref SecurityGroup]

  EcrRegistry:
    Type: AWS::EC2::VPCEndpoint
    Properties:
      ServiceName: !Sub ["${Cn}com.amazonaws.${AWS::Region}.ecr.dkr", Cn: !If [InChina, cn., ""]]
      VpcEndpointType: Interface
      PrivateDnsEnabled: true
      VpcId: !Ref VpcId
      SubnetIds: !Ref SubnetIds
      SecurityGroupIds: [!Ref SecurityGroup]

  Sts:
    Type: AWS::EC2::VPCEndpoint
    Properties:
      ServiceName: !Sub ["${Cn}com.amazonaws.${AWS::Region}.sts", Cn: !If [InChina, cn., ""]]
      VpcEndpointType: Interface
      PrivateDnsEnabled: true
      VpcId: !Ref VpcId
      SubnetIds: !Ref SubnetIds
      SecurityGroupIds: [!Ref SecurityGroup]

  Metrics:
    Type: AWS::EC2::VPCEndpoint
    Properties:
      ServiceName: !Sub ["${Cn}com.amazonaws.${AWS::Region}.monitoring", Cn: !If [InChina, cn., ""]]
      VpcEndpointType: Interface
      PrivateDnsEnabled: true
      VpcId: !Ref VpcId
      SubnetIds: !Ref SubnetIds
      SecurityGroupIds: [!Ref SecurityGroup]

  Logs:
    Type: AWS::EC2::VPCEndpoint
    Properties:
      ServiceName: !Sub "com.amazonaws.${AWS::Region}.logs"
      VpcEndpointType: Interface
      PrivateDnsEnabled: true
      VpcId: !Ref VpcId
      SubnetIds: !Ref SubnetIds
      SecurityGroupIds: [!Ref SecurityGroup]

  SecretsManager:
    Type: AWS::EC2::VPCEndpoint
    Properties:
      ServiceName: !Sub "com.amazonaws.${AWS::Region}.secretsmanager"
      VpcEndpointType: Interface
      PrivateDnsEnabled: true
      VpcId: !Ref VpcId
      SubnetIds: !Ref SubnetIds
      SecurityGroupIds: [!Ref SecurityGroup]

  Ssm:
    Type: AWS::EC2::VPCEndpoint
    Properties:
      ServiceName: !Sub "com.amazonaws.${AWS::Region}.ssm"
      VpcEndpointType: Interface
      PrivateDnsEnabled: true
      VpcId: !Ref VpcId
      SubnetIds: !Ref SubnetIds
      SecurityGroupIds: [!Ref SecurityGroup]
