values:
  - environments/common.yaml

environments:
  dev:
    values: [environments/dev.yaml]
  staging:
    values: [environments/live.yaml, environments/staging.yaml.gotmpl]
  prod:
    values:
      - environments/live.yaml
      - domain: example.com
        queues: [mail, orders, reports]
