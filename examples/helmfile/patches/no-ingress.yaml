# The chart has no Ingress today, and helmfile does not mind.
target: {kind: Ingress, name: web}
patch:
  - {op: add, path: /spec/ingressClassName, value: alb}
