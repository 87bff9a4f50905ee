AWSTemplateFormatVersion: "2010-09-09"
Description: gco platform - roles of the load balancer controller and of KEDA

Metadata:
  cfn-lint:
    config:
      ignore_checks: [W3002] # `sam deploy` uploads the nested templates.

Parameters:
  ClusterName: {Type: String}
  OidcIssuer: {Type: String}
  VpcId: {Type: String}
  JobQueueArn: {Type: String}
  JobDlqArn: {Type: String}

Resources:
  # The controller may create and delete only the load balancers that carry this cluster's tag.
  LoadBalancerPolicy:
    Type: AWS::IAM::ManagedPolicy
    Metadata:
      checkov:
        skip:
          - {id: CKV_AWS_111, comment: "The WAF and Shield calls name resources that are chosen later, in Kubernetes."}
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Sid: Discover
            Effect: Allow
            Resource: "*"
            Action: [
              acm:DescribeCertificate, acm:ListCertificates, cognito-idp:DescribeUserPoolClient,
              ec2:DescribeAccountAttributes, ec2:DescribeAddresses, ec2:DescribeAvailabilityZones,
              ec2:DescribeCoipPools, ec2:DescribeInstances, ec2:DescribeInternetGateways, ec2:DescribeIpamPools,
              ec2:DescribeNetworkInterfaces, ec2:DescribeRouteTables, ec2:DescribeSecurityGroups, ec2:DescribeSubnets,
              ec2:DescribeTags, ec2:DescribeVpcPeeringConnections, ec2:DescribeVpcs, ec2:GetCoipPoolUsage,
              ec2:GetSecurityGroupsForVpc, elasticloadbalancing:Describe*, iam:GetServerCertificate,
              iam:ListServerCertificates, shield:DescribeProtection, shield:GetSubscriptionState,
              waf-regional:GetWebACL, waf-regional:GetWebACLForResource, wafv2:GetWebACL, wafv2:GetWebACLForResource]
          - Effect: Allow
            Action: iam:CreateServiceLinkedRole
            Resource: !Sub "arn:${AWS::Partition}:iam::${AWS::AccountId}:role/aws-service-role/*"
            Condition:
              StringEquals: {iam:AWSServiceName: elasticloadbalancing.amazonaws.com}
          - Sid: Protect
            Effect: Allow
            Resource: "*"
            Action: [
              elasticloadbalancing:SetWebAcl, shield:CreateProtection, shield:DeleteProtection,
              waf-regional:AssociateWebACL, waf-regional:DisassociateWebACL, wafv2:AssociateWebACL,
              wafv2:DisassociateWebACL]
          - Effect: Allow
            Action: ec2:CreateSecurityGroup
            Resource: [!Sub "arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:vpc/${VpcId}", !Sub "arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:security-group/*"]
          - Sid: OpenTheNodesToTheLoadBalancer
            Effect: Allow
            Action: [ec2:AuthorizeSecurityGroupIngress, ec2:RevokeSecurityGroupIngress]
            Resource: !Sub "arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:security-group*"
            Condition:
              ArnEqualsIfExists: {ec2:Vpc: !Sub "arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:vpc/${VpcId}"}
          - Sid: TagNewGroups
            Effect: Allow
            Action: ec2:CreateTags
            Resource: !Sub "arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:security-group/*"
            Condition:
              StringEquals: {ec2:CreateAction: CreateSecurityGroup, aws:RequestTag/elbv2.k8s.aws/cluster: !Ref ClusterName}
          - Sid: Create
            Effect: Allow
            Action: [elasticloadbalancing:CreateLoadBalancer, elasticloadbalancing:CreateTargetGroup]
            Resource: "*"
            Condition:
              StringEquals: {aws:RequestTag/elbv2.k8s.aws/cluster: !Ref ClusterName}
          - Sid: TagOnCreate
            Effect: Allow
            Action: elasticloadbalancing:AddTags
            Resource: "*"
            Condition:
              StringEquals:
                elasticloadbalancing:CreateAction: [CreateLoadBalancer, CreateTargetGroup]
                aws:RequestTag/elbv2.k8s.aws/cluster: !Ref ClusterName
          - Sid: ChangeItsOwn
            Effect: Allow
            Resource: "*"
            Action: [
              ec2:CreateTags, ec2:DeleteSecurityGroup, ec2:DeleteTags, elasticloadbalancing:AddTags,
              elasticloadbalancing:CreateListener, elasticloadbalancing:DeleteLoadBalancer,
              elasticloadbalancing:DeleteTargetGroup, elasticloadbalancing:ModifyCapacityReservation,
              elasticloadbalancing:ModifyIpPools, elasticloadbalancing:ModifyLoadBalancerAttributes,
              elasticloadbalancing:ModifyTargetGroup, elasticloadbalancing:ModifyTargetGroupAttributes,
              elasticloadbalancing:RemoveTags, elasticloadbalancing:SetIpAddressType,
              elasticloadbalancing:SetSecurityGroups, elasticloadbalancing:SetSubnets]
            Condition:
              StringEquals: {aws:ResourceTag/elbv2.k8s.aws/cluster: !Ref ClusterName}
          # Listeners and rules may be untagged, and a TargetGroupBinding may name a group made elsewhere.
          - Sid: ListenersAndTargets
            Effect: Allow
            Action: [
              elasticloadbalancing:AddListenerCertificates, elasticloadbalancing:AddTags,
              elasticloadbalancing:CreateRule, elasticloadbalancing:DeleteListener, elasticloadbalancing:DeleteRule,
              elasticloadbalancing:ModifyListener, elasticloadbalancing:ModifyListenerAttributes,
              elasticloadbalancing:ModifyRule, elasticloadbalancing:RemoveListenerCertificates,
              elasticloadbalancing:RemoveTags, elasticloadbalancing:SetRulePriorities]
            Resource: !Sub "arn:${AWS::Partition}:elasticloadbalancing:${AWS::Region}:${AWS::AccountId}:listener*"
          - Effect: Allow
            Action: [elasticloadbalancing:DeregisterTargets, elasticloadbalancing:RegisterTargets]
            Resource: !Sub "arn:${AWS::Partition}:elasticloadbalancing:${AWS::Region}:${AWS::AccountId}:targetgroup/*"

  LoadBalancerRole:
    Type: AWS::CloudFormation::Stack
    Properties:
      TemplateURL: workload-role.yaml
      Parameters:
        ClusterName: !Ref ClusterName
        OidcIssuer: !Ref OidcIssuer
        Namespace: kube-system
        ServiceAccount: aws-load-balancer-controller
        PolicyArns: !Ref LoadBalancerPolicy
        PodIdentity: "false"

  KedaPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: [sqs:GetQueueAttributes, sqs:GetQueueUrl]
            Resource: [!Ref JobQueueArn, !Ref JobDlqArn]
          - Effect: Allow
            Action: [cloudwatch:GetMetricData, cloudwatch:GetMetricStatistics, cloudwatch:ListMetrics]
            Resource: "*"

  KedaRole:
    Type: AWS::CloudFormation::Stack
    Properties:
      TemplateURL: workload-role.yaml
      Parameters:
        ClusterName: !Ref ClusterName
        OidcIssuer: !Ref OidcIssuer
        Namespace: keda
        ServiceAccount: keda-operator
        PolicyArns: !Ref KedaPolicy

Outputs:
  LoadBalancerRoleArn: {Value: !GetAtt LoadBalancerRole.Outputs.Arn}
  KedaRoleArn: {Value: !GetAtt KedaRole.Outputs.Arn}
