AWSTemplateFormatVersion: "2010-09-09"
Description: gco platform - a serverless Valkey cache

Parameters:
  ProjectName: {Type: String}
  VpcId: {Type: String}
  SubnetIds: {Type: CommaDelimitedList}
  ClusterSecurityGroupId: {Type: String}
  ValkeyMaxStorageGb: {Type: Number}
  ValkeyMaxEcpu: {Type: Number}
  ValkeySnapshotDays: {Type: Number}

Resources:
  SecurityGroup:
    Type: AWS::EC2::SecurityGroup
    Properties:
      GroupName: !Sub "${ProjectName}-valkey-sg-${AWS::Region}"
      GroupDescription: Valkey, whose second port serves reads
      VpcId: !Ref VpcId
      SecurityGroupIngress:
        - Description: From the cluster
          IpProtocol: tcp
          FromPort: 6379
          ToPort: 6380
          SourceSecurityGroupId: !Ref ClusterSecurityGroupId
      # A group with no outbound rule would be given one that allows everything.
      SecurityGroupEgress:
        - {Description: Nothing, IpProtocol: icmp, FromPort: 252, ToPort: 86, CidrIp: 255.255.255.255/32}

  Cache:
    Type: AWS::ElastiCache::ServerlessCache
    Properties:
      ServerlessCacheName: !Sub "${ProjectName}-${AWS::Region}"
      Engine: valkey
      MajorEngineVersion: "8"
      # A serverless cache takes at most three subnets, and two is all that every platform has.
      SubnetIds: [!Select [0, !Ref SubnetIds], !Select [1, !Ref SubnetIds]]
      SecurityGroupIds: [!Ref SecurityGroup]
      SnapshotRetentionLimit: !Ref ValkeySnapshotDays
      CacheUsageLimits:
        DataStorage: {Minimum: 1, Maximum: !Ref ValkeyMaxStorageGb, Unit: GB}
        ECPUPerSecond: {Minimum: 1000, Maximum: !Ref ValkeyMaxEcpu}
      Tags:
        - {Key: Project, Value: !Ref ProjectName}
        - {Key: "gco:project", Value: !Ref ProjectName}
        - {Key: Region, Value: !Ref "AWS::Region"}

  EndpointEntry:
    Type: AWS::SSM::Parameter
    Properties:
      Name: !Sub "/${ProjectName}/valkey-endpoint-${AWS::Region}"
      Type: String
      Value: !GetAtt Cache.Endpoint.Address

Outputs:
  Endpoint: {Value: !GetAtt Cache.Endpoint.Address}
  Port: {Value: !GetAtt Cache.Endpoint.Port}
