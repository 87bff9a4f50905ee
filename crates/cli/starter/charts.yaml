# yaml-language-server: $schema=charts.schema.json
version: 1

# A run that would uninstall more releases than this is refused. Raising it takes a run of its own.
max_removals: 2

# For several clusters, uncomment these and pick one with --env. `((var:domain))` in any value then follows it.
# variables:
#   domain: dev.example.com
# environments:
#   dev: {cluster: dev}
#   prod:
#     cluster: prod
#     variables: {domain: example.com}
#     charts:
#       hello:
#         # A list may name files too, such as values/hello-prod.yaml.
#         values:
#           - {replicas: 3, greeting: "Hello from ((var:domain))"}

charts:
  hello:
    chart: ./charts/hello
    namespace: hello
    values:
      greeting: Hello from gco

  # A chart from a repository. Set `enabled: true` to install it.
  metrics-server:
    enabled: false
    repo_url: https://kubernetes-sigs.github.io/metrics-server
    chart: metrics-server
    version: 3.13.0
    namespace: kube-system
    # Without `depends_on` or `after` anywhere in this file, charts install one by one, in file order.
    depends_on: []
