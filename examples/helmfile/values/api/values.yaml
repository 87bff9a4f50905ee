# The API also serves its metrics.
ports:
  - {name: http, containerPort: 8080}
  - {name: metrics, containerPort: 9100}
image: {repository: example.com/shop/api, tag: "2.10"}
