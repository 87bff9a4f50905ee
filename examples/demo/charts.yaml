version: 1

charts:
  load-balancer-controller:
    chart: ./charts/load-balancer-controller
    namespace: kube-system
    create_namespace: false
    # Only this controller can delete the Gateway's load balancer.
    uninstall_last: true

  queue-operator:
    repo_url: https://charts.example.com
    chart: queue-operator
    version: 0.4.0
    namespace: queues
    drain_api_groups: [demo.gco.dev]

  database:
    repo_url: https://charts.example.com
    chart: database
    version: 2.1.0
    namespace: shop

  web:
    chart: ./charts/web
    namespace: shop
    depends_on: [database]
    values:
      settings:
        greeting: Hello from gco

  dashboard:
    repo_url: https://charts.example.com
    chart: dashboard
    version: 1.3.0
    namespace: monitoring
    depends_on: [web]
