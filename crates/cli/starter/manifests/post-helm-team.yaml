# Skipped until its placeholder has a value: try `--replace TEAM=platform`.
apiVersion: v1
kind: ConfigMap
metadata:
  name: team
  namespace: hello
data:
  name: "{{TEAM}}"
