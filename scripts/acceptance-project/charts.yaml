# What scripts/acceptance installs. It sets each entry's namespace and values through the stack's Charts parameter.
version: 1
charts:
  hello:
    chart: ./chart
    create_namespace: false
  broken:
    chart: ./chart
    create_namespace: false
    values: {broken: true}
