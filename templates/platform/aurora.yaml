AWSTemplateFormatVersion: "2010-09-09"
Description: gco platform - Aurora Serverless v2 for pgvector, with a writer and a reader

Parameters:
  ProjectName: {Type: String}
  VpcId: {Type: String}
  SubnetIds: {Type: CommaDelimitedList}
  ClusterSecurityGroupId: {Type: String}
  AuroraVersion: {Type: String}
  AuroraMinAcu: {Type: Number}
  AuroraMaxAcu: {Type: Number}
  AuroraBackupDays: {Type: Number}
  AuroraDeletionProtection: {Type: String}

Resources:
  SecurityGroup:
    Type: AWS::EC2::SecurityGroup
    Properties:
      GroupName: !Sub "${ProjectName}-aurora-sg-${AWS::Region}"
      GroupDescription: Aurora PostgreSQL
      VpcId: !Ref VpcId
      SecurityGroupIngress:
        - Description: From the cluster
          IpProtocol: tcp
          FromPort: 5432
          ToPort: 5432
          SourceSecurityGroupId: !Ref ClusterSecurityGroupId
      # A group with no outbound rule would be given one that allows everything.
      SecurityGroupEgress:
        - {Description: Nothing, IpProtocol: icmp, FromPort: 252, ToPort: 86, CidrIp: 255.255.255.255/32}

  SubnetGroup:
    Type: AWS::RDS::DBSubnetGroup
    Properties:
      DBSubnetGroupDescription: !Sub "Private subnets of ${ProjectName}"
      SubnetIds: !Ref SubnetIds

  MonitoringRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Principal: {Service: monitoring.rds.amazonaws.com}, Action: sts:AssumeRole}
      ManagedPolicyArns:
        - !Sub "arn:${AWS::Partition}:iam::aws:policy/service-role/AmazonRDSEnhancedMonitoringRole"

  Database:
    Type: AWS::RDS::DBCluster
    DeletionPolicy: Delete
    UpdateReplacePolicy: Snapshot
    Properties:
      DBClusterIdentifier: !Sub "${ProjectName}-pgvector-${AWS::Region}"
      Engine: aurora-postgresql
      EngineVersion: !Ref AuroraVersion
      DatabaseName: gco_vectors
      Port: 5432
      MasterUsername: postgres
      ManageMasterUserPassword: true
      EnableIAMDatabaseAuthentication: true
      StorageEncrypted: true
      ServerlessV2ScalingConfiguration: {MinCapacity: !Ref AuroraMinAcu, MaxCapacity: !Ref AuroraMaxAcu}
      BackupRetentionPeriod: !Ref AuroraBackupDays
      DeletionProtection: !Ref AuroraDeletionProtection
      EnableCloudwatchLogsExports: [postgresql]
      DBSubnetGroupName: !Ref SubnetGroup
      VpcSecurityGroupIds: [!Ref SecurityGroup]

  Writer:
    Type: AWS::RDS::DBInstance
    Properties:
      DBClusterIdentifier: !Ref Database
      Engine: aurora-postgresql
      DBInstanceClass: db.serverless
      PubliclyAccessible: false
      AutoMinorVersionUpgrade: true
      PromotionTier: 0
      MonitoringInterval: 60
      MonitoringRoleArn: !GetAtt MonitoringRole.Arn

  Reader:
    Type: AWS::RDS::DBInstance
    # The first instance to exist becomes the writer.
    DependsOn: Writer
    Properties:
      DBClusterIdentifier: !Ref Database
      Engine: aurora-postgresql
      DBInstanceClass: db.serverless
      PubliclyAccessible: false
      AutoMinorVersionUpgrade: true
      PromotionTier: 1
      MonitoringInterval: 60
      MonitoringRoleArn: !GetAtt MonitoringRole.Arn

  EndpointEntry:
    Type: AWS::SSM::Parameter
    Properties:
      Name: !Sub "/${ProjectName}/aurora-pgvector-endpoint-${AWS::Region}"
      Type: String
      Value: !GetAtt Database.Endpoint.Address

Outputs:
  Endpoint: {Value: !GetAtt Database.Endpoint.Address}
  ReaderEndpoint: {Value: !GetAtt Database.ReadEndpoint.Address}
  Port: {Value: !GetAtt Database.Endpoint.Port}
  SecretArn: {Value: !GetAtt Database.MasterUserSecret.SecretArn}
