AWSTemplateFormatVersion: "2010-09-09"
Description: gco platform - the shared file system, with a mount target in each zone

Parameters:
  ProjectName: {Type: String}
  VpcId: {Type: String}
  ClusterSecurityGroupId: {Type: String}
  SubnetIds:
    Type: CommaDelimitedList
    Description: The private subnets, padded with empty entries to six or more.

Conditions:
  HasZone3: !Not [!Equals [!Select [2, !Ref SubnetIds], ""]]
  HasZone4: !Not [!Equals [!Select [3, !Ref SubnetIds], ""]]
  HasZone5: !Not [!Equals [!Select [4, !Ref SubnetIds], ""]]
  HasZone6: !Not [!Equals [!Select [5, !Ref SubnetIds], ""]]

Resources:
  SecurityGroup:
    Type: AWS::EC2::SecurityGroup
    Properties:
      GroupName: !Sub "${ProjectName}-efs-sg-${AWS::Region}"
      GroupDescription: EFS mount targets
      VpcId: !Ref VpcId
      SecurityGroupIngress:
        - Description: From the cluster
          IpProtocol: tcp
          FromPort: 2049
          ToPort: 2049
          SourceSecurityGroupId: !Ref ClusterSecurityGroupId
      # A group with no outbound rule would be given one that allows everything.
      SecurityGroupEgress:
        - {Description: Nothing, IpProtocol: icmp, FromPort: 252, ToPort: 86, CidrIp: 255.255.255.255/32}

  FileSystem:
    Type: AWS::EFS::FileSystem
    Properties:
      Encrypted: true
      PerformanceMode: generalPurpose
      ThroughputMode: bursting
      BackupPolicy: {Status: ENABLED}
      FileSystemTags:
        - {Key: Name, Value: !Sub "${ProjectName}-efs-${AWS::Region}"}
      # The security group decides who reaches a mount target, so pods need no IAM identity to mount.
      FileSystemPolicy:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal: {AWS: "*"}
            Action: [elasticfilesystem:ClientMount, elasticfilesystem:ClientRootAccess, elasticfilesystem:ClientWrite]
            Condition:
              Bool: {elasticfilesystem:AccessedViaMountTarget: "true"}

  JobsAccessPoint:
    Type: AWS::EFS::AccessPoint
    Properties:
      FileSystemId: !Ref FileSystem
      PosixUser: {Uid: "1000", Gid: "1000"}
      RootDirectory:
        Path: /gco-jobs
        CreationInfo: {OwnerUid: "1000", OwnerGid: "1000", Permissions: "755"}

  MountTarget1:
    Type: AWS::EFS::MountTarget
    Properties:
      FileSystemId: !Ref FileSystem
      SubnetId: !Select [0, !Ref SubnetIds]
      SecurityGroups: [!Ref SecurityGroup]

  MountTarget2:
    Type: AWS::EFS::MountTarget
    Properties:
      FileSystemId: !Ref FileSystem
      SubnetId: !Select [1, !Ref SubnetIds]
      SecurityGroups: [!Ref SecurityGroup]

  MountTarget3:
    Type: AWS::EFS::MountTarget
    Condition: HasZone3
    Properties:
      FileSystemId: !Ref FileSystem
      SubnetId: !Select [2, !Ref SubnetIds]
      SecurityGroups: [!Ref SecurityGroup]

  MountTarget4:
    Type: AWS::EFS::MountTarget
    Condition: HasZone4
    Properties:
      FileSystemId: !Ref FileSystem
      SubnetId: !Select [3, !Ref SubnetIds]
      SecurityGroups: [!Ref SecurityGroup]

  MountTarget5:
    Type: AWS::EFS::MountTarget
    Condition: HasZone5
    Properties:
      FileSystemId: !Ref FileSystem
      SubnetId: !Select [4, !Ref SubnetIds]
      SecurityGroups: [!Ref SecurityGroup]

  MountTarget6:
    Type: AWS::EFS::MountTarget
    Condition: HasZone6
    Properties:
      FileSystemId: !Ref FileSystem
      SubnetId: !Select [5, !Ref SubnetIds]
      SecurityGroups: [!Ref SecurityGroup]

Outputs:
  EfsFileSystemId: {Value: !Ref FileSystem}
  EfsAccessPointId: {Value: !Ref JobsAccessPoint}
