environments:
  dev: {}
  staging: {}
  prod: {}
---
releases:
  - name: gateway
    namespace: platform
    chart: ../charts/service
    needs: [certificates]
    values:
      - values/gateway.yaml
      - values/gateway-env.yaml.gotmpl
  - name: certificates
    namespace: platform
    chart: ../charts/service
    wait: true
    waitForJobs: true
