# The chart has no value for a second container.
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: shop}
spec:
  template:
    spec:
      containers:
        - {name: proxy, image: example.com/proxy:1.4}
