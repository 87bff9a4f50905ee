# Its CRD and its admission webhook come with the queue-operator chart.
apiVersion: demo.gco.dev/v1
kind: Queue
metadata:
  name: orders
  namespace: shop
spec:
  workers: 2
