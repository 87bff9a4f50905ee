replicas: 1
image: {repository: example.com/service, tag: "1.0"}
args: []
env: {}
labels: {}
ports:
  - {name: http, containerPort: 8080}
resources:
  requests: {cpu: 10m}
