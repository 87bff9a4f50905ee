# The namespace of the Gateway and the services behind it.
# Skipped, like the Gateway, without {{GATEWAY_NAME}}. The platform always supplies it.
apiVersion: v1
kind: Namespace
metadata:
  name: gco-system
  labels:
    # A pod then counts as ready only once the load balancer sends it traffic.
    elbv2.k8s.aws/pod-readiness-gate-inject: enabled
