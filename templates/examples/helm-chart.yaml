AWSTemplateFormatVersion: "2010-09-09"
Description: gco example - a Helm release that is undone if it does not become ready

Parameters:
  ClusterName: {Type: String}
  ProviderStack: {Type: String, Default: gco-provider}
  Repository: {Type: String, Default: "https://kubernetes-sigs.github.io/metrics-server"}
  Chart: {Type: String, Default: metrics-server}
  Version: {Type: String, Default: 3.13.0}
  Namespace: {Type: String, Default: metrics}

Resources:
  Release:
    Type: Custom::HelmChart
    Properties:
      ServiceToken: {Fn::ImportValue: !Sub "${ProviderStack}-KubectlServiceToken"}
      ClusterName: !Ref ClusterName
      Release: !Ref Chart
      Namespace: !Ref Namespace
      CreateNamespace: true
      Repository: !Ref Repository
      Chart: !Ref Chart
      Version: !Ref Version
      Atomic: true
      Timeout: 20m
      DeletionPolicy: Delete
      Values: |
        replicas: 2

Outputs:
  Revision:
    Value: !GetAtt Release.Revision
