AWSTemplateFormatVersion: "2010-09-09"
Description: gco example - a patch to an object that the stack does not own, undone on delete

Parameters:
  ClusterName: {Type: String}
  ProviderStack: {Type: String, Default: gco-provider}
  Namespace: {Type: String, Default: kube-system}
  Deployment: {Type: String, Default: coredns}

Resources:
  KeepOnItsNode:
    Type: Custom::KubernetesPatch
    Properties:
      ServiceToken: {Fn::ImportValue: !Sub "${ProviderStack}-KubectlServiceToken"}
      ClusterName: !Ref ClusterName
      ResourceName: !Sub "deployment/${Deployment}"
      ResourceNamespace: !Ref Namespace
      Wait: true
      Timeout: 5m
      ApplyPatch: |
        spec: {template: {metadata: {annotations: {karpenter.sh/do-not-disrupt: "true"}}}}
      RestorePatch: |
        spec: {template: {metadata: {annotations: {karpenter.sh/do-not-disrupt: null}}}}
