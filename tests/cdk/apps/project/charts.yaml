version: 1
variables: {tier: test}
environments:
  prod:
    variables: {tier: live}
charts:
  web:
    chart: ./charts/app
    values:
      replicas: ((var:replicas))
      settings:
        colour: ((var:colour))
        motto: ((var:motto))
        tier: ((var:tier))
        cluster: ((var:cluster_name))
