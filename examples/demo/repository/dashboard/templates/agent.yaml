apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ .Release.Name }}
spec:
  selector:
    matchLabels: {app: {{ .Release.Name }}}
  template:
    metadata:
      labels: {app: {{ .Release.Name }}}
    spec:
      containers:
        - name: agent
          image: example.com/dashboard:{{ .Chart.AppVersion }}
          args: [--targets, {{ join "," .Values.targets | quote }}]
