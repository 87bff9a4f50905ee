AWSTemplateFormatVersion: "2010-09-09"
Description: gco platform - one zone's public and private subnet

Parameters:
  ProjectName: {Type: String}
  VpcId: {Type: String}
  ZoneId: {Type: String}
  PublicCidr: {Type: String}
  PrivateCidr: {Type: String}
  PublicRouteTableId: {Type: String}
  NatGatewayId:
    Type: String
    Default: ""
    Description: Another zone's NAT gateway. Empty makes one here.

Conditions:
  MakesNat: !Equals [!Ref NatGatewayId, ""]
  # Global Accelerator takes no load balancer that is in one of these zones.
  AcceleratorSkips: !Or [!Equals [!Ref ZoneId, usw1-az2], !Equals [!Ref ZoneId, cac1-az3], !Equals [!Ref ZoneId, apne1-az3]]

Resources:
  PublicSubnet:
    Type: AWS::EC2::Subnet
    Properties:
      VpcId: !Ref VpcId
      AvailabilityZoneId: !Ref ZoneId
      CidrBlock: !Ref PublicCidr
      Tags:
        - {Key: Name, Value: !Sub "${ProjectName}-public-${ZoneId}"}
        - {Key: kubernetes.io/role/elb, Value: "1"}

  PublicRoutes:
    Type: AWS::EC2::SubnetRouteTableAssociation
    Properties:
      SubnetId: !Ref PublicSubnet
      RouteTableId: !Ref PublicRouteTableId

  NatAddress:
    Type: AWS::EC2::EIP
    Condition: MakesNat
    Properties:
      Domain: vpc

  Nat:
    Type: AWS::EC2::NatGateway
    Condition: MakesNat
    DependsOn: PublicRoutes
    Properties:
      SubnetId: !Ref PublicSubnet
      AllocationId: !GetAtt NatAddress.AllocationId
      Tags:
        - {Key: Name, Value: !Sub "${ProjectName}-${ZoneId}"}

  PrivateSubnet:
    Type: AWS::EC2::Subnet
    Properties:
      VpcId: !Ref VpcId
      AvailabilityZoneId: !Ref ZoneId
      CidrBlock: !Ref PrivateCidr
      Tags:
        - {Key: Name, Value: !Sub "${ProjectName}-private-${ZoneId}"}
        - !If [AcceleratorSkips, !Ref AWS::NoValue, {Key: kubernetes.io/role/internal-elb, Value: "1"}]

  PrivateRouteTable:
    Type: AWS::EC2::RouteTable
    Properties:
      VpcId: !Ref VpcId

  PrivateRoutes:
    Type: AWS::EC2::SubnetRouteTableAssociation
    Properties:
      SubnetId: !Ref PrivateSubnet
      RouteTableId: !Ref PrivateRouteTable

  RouteToNat:
    Type: AWS::EC2::Route
    Properties:
      RouteTableId: !Ref PrivateRouteTable
      DestinationCidrBlock: 0.0.0.0/0
      NatGatewayId: !If [MakesNat, !Ref Nat, !Ref NatGatewayId]

Outputs:
  PublicSubnetId: {Value: !Ref PublicSubnet}
  PrivateSubnetId: {Value: !Ref PrivateSubnet}
  PrivateRouteTableId: {Value: !Ref PrivateRouteTable}
  NatGatewayId: {Condition: MakesNat, Value: !Ref Nat}
