# Files here are applied before the charts, except those named post-helm-*.
apiVersion: v1
kind: Namespace
metadata:
  name: hello
