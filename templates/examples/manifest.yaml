AWSTemplateFormatVersion: "2010-09-09"
Description: gco example - Kubernetes objects, with a readiness wait and a secret reference

Parameters:
  ClusterName: {Type: String}
  ProviderStack: {Type: String, Default: gco-provider}
  Namespace: {Type: String, Default: web}
  PasswordSecret:
    Type: String
    Default: gco/web
    Description: Secrets Manager secret that holds a JSON object with the key "password".

Resources:
  Web:
    Type: Custom::KubernetesManifest
    Properties:
      ServiceToken: {Fn::ImportValue: !Sub "${ProviderStack}-KubectlServiceToken"}
      ClusterName: !Ref ClusterName
      Namespace: !Ref Namespace
      Wait: true
      Timeout: 20m
      Manifest: !Sub |
        apiVersion: v1
        kind: Namespace
        metadata: {name: "${Namespace}"}
        ---
        apiVersion: v1
        kind: Secret
        metadata: {name: web}
        stringData:
          PASSWORD: ((secretsmanager:${PasswordSecret}#password))
        ---
        apiVersion: apps/v1
        kind: Deployment
        metadata: {name: web}
        spec:
          replicas: 2
          selector: {matchLabels: {app: web}}
          template:
            metadata: {labels: {app: web}}
            spec:
              containers:
                - name: web
                  image: public.ecr.aws/nginx/nginx:1.28
                  envFrom: [secretRef: {name: web}]
        ---
        apiVersion: v1
        kind: Service
        metadata: {name: web}
        spec:
          selector: {app: web}
          ports: [port: 80]
