AWSTemplateFormatVersion: "2010-09-09"
Description: gco platform - a service account's role, by IRSA and by Pod Identity

Parameters:
  ClusterName: {Type: String}
  OidcIssuer: {Type: String}
  Namespace: {Type: String}
  ServiceAccount: {Type: String}
  PolicyArns: {Type: CommaDelimitedList}
  OtherSubjects:
    Type: String
    Default: ""
    Description: More accounts to trust by IRSA, as comma-separated system:serviceaccount:NAMESPACE:NAME.
  PodIdentity:
    Type: String
    Default: "true"
    AllowedValues: ["true", "false"]

Conditions:
  UsesPodIdentity: !Equals [!Ref PodIdentity, "true"]
  HasOtherSubjects: !Not [!Equals [!Ref OtherSubjects, ""]]

Resources:
  Role:
    Type: AWS::IAM::Role
    Metadata:
      checkov:
        skip:
          - {id: CKV_AWS_61, comment: "The check cannot read a policy that is text. It trusts only this cluster's issuer and Pod Identity."}
    Properties:
      ManagedPolicyArns: !Ref PolicyArns
      # Text, because the issuer is part of the conditions' keys, and a key in a template cannot be computed.
      AssumeRolePolicyDocument: !Sub
        - |
          {
            "Version": "2012-10-17",
            "Statement": [{
              "Effect": "Allow",
              "Principal": {"Federated": "arn:${AWS::Partition}:iam::${AWS::AccountId}:oidc-provider/${OidcIssuer}"},
              "Action": "sts:AssumeRoleWithWebIdentity",
              "Condition": {"StringEquals": {
                "${OidcIssuer}:aud": "sts.amazonaws.com",
                "${OidcIssuer}:sub": ["system:serviceaccount:${Namespace}:${ServiceAccount}"${Others}]
              }}
            }${Pods}]
          }
        - Others: !If
            - HasOtherSubjects
            - !Sub [', "${Quoted}"', Quoted: !Join ['", "', !Split [",", !Ref OtherSubjects]]]
            - ""
          Pods: !If
            - UsesPodIdentity
            - ', {"Effect": "Allow", "Principal": {"Service": "pods.eks.amazonaws.com"}, "Action": ["sts:AssumeRole", "sts:TagSession"]}'
            - ""

  Association:
    Type: AWS::EKS::PodIdentityAssociation
    Condition: UsesPodIdentity
    Properties:
      ClusterName: !Ref ClusterName
      Namespace: !Ref Namespace
      ServiceAccount: !Ref ServiceAccount
      RoleArn: !GetAtt Role.Arn

Outputs:
  Arn: {Value: !GetAtt Role.Arn}
