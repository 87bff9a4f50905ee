version: 1
max_removals: 2

variables:
  domain: dev.example.com
  replicas: 1
  web_role: ""
  worker_role: ""

environments:
  dev:
    cluster: dev
    region: us-east-1
    replacements: {MAX_PODS: 20}
    charts:
      reports: {enabled: false}
  staging:
    cluster: staging
    region: us-east-1
    variables: {domain: staging.example.com, replicas: 2}
    replacements: {MAX_PODS: 50}
  prod:
    extends: staging
    cluster: prod
    region: eu-west-1
    variables: {domain: example.com, replicas: 3}
    charts:
      web:
        values: [values/web-prod.yaml]
        patches:
          - target: {kind: Deployment}
            patch: |
              - {op: add, path: /spec/minReadySeconds, value: 5}

charts:
  web:
    chart: ./charts/app
    namespace: shop
    labels: {team: shop}
    values: [values/common.yaml, values/web.yaml]
  worker:
    chart: ./charts/app
    namespace: shop
    labels: {team: shop}
    values: [values/common.yaml, {roleArn: "((var:worker_role))"}]
  reports:
    chart: ./charts/app
    release: worker
    namespace: reports
    labels: {team: data}
    values: [values/common.yaml]
