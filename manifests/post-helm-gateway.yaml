# An internal Application Load Balancer, made by the AWS Load Balancer Controller.
# Skipped unless the Gateway's name and its ACM certificate are both given.
apiVersion: gateway.networking.k8s.io/v1
kind: GatewayClass
metadata:
  name: gco-aws-alb
spec:
  controllerName: gateway.k8s.aws/alb
---
apiVersion: gateway.k8s.aws/v1
kind: TargetGroupConfiguration
metadata:
  name: gco-default-target-group
  namespace: gco-system
spec:
  defaultConfiguration:
    targetType: ip
    protocol: HTTP
    healthCheckConfig:
      healthCheckPath: /healthz
      healthCheckInterval: 15
      healthCheckTimeout: 5
      healthyThresholdCount: 2
      unhealthyThresholdCount: 2
    targetGroupAttributes:
      # Long responses get to finish on a pod that is being replaced.
      - key: deregistration_delay.timeout_seconds
        value: "900"
---
apiVersion: gateway.k8s.aws/v1
kind: LoadBalancerConfiguration
metadata:
  name: "{{GATEWAY_NAME}}-load-balancer"
  namespace: gco-system
spec:
  scheme: internal
  tags:
    # Publishing and teardown find the load balancer by this tag and the controller's cluster tag.
    gco.aws/gateway: "gco-system/{{GATEWAY_NAME}}"
  loadBalancerAttributes:
    - key: idle_timeout.timeout_seconds
      value: "300"
  listenerConfigurations:
    - protocolPort: HTTPS:443
      defaultCertificate: "{{BACKEND_TLS_CERTIFICATE_ARN}}"
      sslPolicy: ELBSecurityPolicy-TLS13-1-2-2021-06
  defaultTargetGroupConfiguration:
    name: gco-default-target-group
---
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata:
  name: "{{GATEWAY_NAME}}"
  namespace: gco-system
spec:
  gatewayClassName: gco-aws-alb
  infrastructure:
    parametersRef:
      group: gateway.k8s.aws
      kind: LoadBalancerConfiguration
      name: "{{GATEWAY_NAME}}-load-balancer"
  listeners:
    - name: https
      protocol: HTTPS
      port: 443
      allowedRoutes:
        namespaces:
          from: Same
