AWSTemplateFormatVersion: "2010-09-09"
Description: gco platform - FSx for Lustre

Parameters:
  ProjectName: {Type: String}
  VpcId: {Type: String}
  VpcCidr: {Type: String}
  SubnetIds: {Type: CommaDelimitedList}
  ClusterSecurityGroupId: {Type: String}
  FsxDeploymentType: {Type: String}
  FsxCapacityGib: {Type: Number}
  FsxThroughput: {Type: Number}
  FsxCompression: {Type: String}
  FsxVersion: {Type: String}
  FsxImportPath: {Type: String}
  FsxExportPath: {Type: String}
  FsxAutoImportPolicy: {Type: String}

Conditions:
  IsPersistent: !Or [!Equals [!Ref FsxDeploymentType, PERSISTENT_1], !Equals [!Ref FsxDeploymentType, PERSISTENT_2]]
  Imports: !Not [!Equals [!Ref FsxImportPath, ""]]
  Exports: !Not [!Equals [!Ref FsxExportPath, ""]]

Resources:
  SecurityGroup:
    Type: AWS::EC2::SecurityGroup
    Properties:
      GroupName: !Sub "${ProjectName}-fsx-sg-${AWS::Region}"
      GroupDescription: FSx for Lustre
      VpcId: !Ref VpcId
      SecurityGroupIngress:
        - Description: From the cluster
          IpProtocol: tcp
          FromPort: 988
          ToPort: 988
          SourceSecurityGroupId: !Ref ClusterSecurityGroupId
        - Description: From the cluster
          IpProtocol: tcp
          FromPort: 1018
          ToPort: 1023
          SourceSecurityGroupId: !Ref ClusterSecurityGroupId
      SecurityGroupEgress:
        - {Description: Lustre, IpProtocol: tcp, FromPort: 988, ToPort: 988, CidrIp: !Ref VpcCidr}
        - {Description: Lustre, IpProtocol: tcp, FromPort: 1018, ToPort: 1023, CidrIp: !Ref VpcCidr}

  PeerControl:
    Type: AWS::EC2::SecurityGroupIngress
    Properties:
      Description: Between the file servers
      GroupId: !Ref SecurityGroup
      SourceSecurityGroupId: !Ref SecurityGroup
      IpProtocol: tcp
      FromPort: 988
      ToPort: 988

  PeerData:
    Type: AWS::EC2::SecurityGroupIngress
    Properties:
      Description: Between the file servers
      GroupId: !Ref SecurityGroup
      SourceSecurityGroupId: !Ref SecurityGroup
      IpProtocol: tcp
      FromPort: 1018
      ToPort: 1023

  FileSystem:
    Type: AWS::FSx::FileSystem
    # Several options replace the file system, and the cluster's volumes go on naming the old one.
    UpdateReplacePolicy: Retain
    DeletionPolicy: Delete
    # FSx refuses a group that does not yet admit its own members.
    DependsOn: [PeerControl, PeerData]
    Properties:
      FileSystemType: LUSTRE
      FileSystemTypeVersion: !Ref FsxVersion
      StorageCapacity: !Ref FsxCapacityGib
      SubnetIds: [!Select [0, !Ref SubnetIds]]
      SecurityGroupIds: [!Ref SecurityGroup]
      LustreConfiguration:
        DeploymentType: !Ref FsxDeploymentType
        DataCompressionType: !Ref FsxCompression
        PerUnitStorageThroughput: !If [IsPersistent, !Ref FsxThroughput, !Ref AWS::NoValue]
        ImportPath: !If [Imports, !Ref FsxImportPath, !Ref AWS::NoValue]
        AutoImportPolicy: !If [Imports, !Ref FsxAutoImportPolicy, !Ref AWS::NoValue]
        ExportPath: !If [Exports, !Ref FsxExportPath, !Ref AWS::NoValue]
      Tags:
        - {Key: Name, Value: !Sub "${ProjectName}-fsx-${AWS::Region}"}
        - {Key: Project, Value: !Ref ProjectName}

Outputs:
  FileSystemId: {Value: !Ref FileSystem}
  DnsName: {Value: !GetAtt FileSystem.DNSName}
  MountName: {Value: !GetAtt FileSystem.LustreMountName}
