environments:
  staging:
    values: [{days: 7}]
  prod:
    values: [{days: 90}]
---
repositories:
  - name: example
    url: http://127.0.0.1:8879

releases:
  - name: metrics
    namespace: monitoring
    chart: example/store
    version: 1.1.0
    createNamespace: false
    setTemplate:
      - name: config
        value: "retention={{ .Values.days }}d"
