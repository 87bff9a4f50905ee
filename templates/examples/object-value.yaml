AWSTemplateFormatVersion: "2010-09-09"
Description: gco example - a value read from the cluster

Parameters:
  ClusterName: {Type: String}
  ProviderStack: {Type: String, Default: gco-provider}
  Namespace: {Type: String, Default: web}
  Service: {Type: String, Default: web}

Resources:
  Address:
    Type: Custom::KubernetesObjectValue
    Properties:
      ServiceToken: {Fn::ImportValue: !Sub "${ProviderStack}-KubectlServiceToken"}
      ClusterName: !Ref ClusterName
      ObjectType: svc
      ObjectName: !Ref Service
      ObjectNamespace: !Ref Namespace
      JsonPath: .spec.clusterIP
      Timeout: 10m
      NoEcho: false

Outputs:
  Address:
    Value: !GetAtt Address.Value
