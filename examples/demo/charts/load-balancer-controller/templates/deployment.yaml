{{- $labels := dict "app.kubernetes.io/name" "aws-load-balancer-controller" "app.kubernetes.io/instance" .Release.Name }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}
  labels: {{ toJson $labels }}
spec:
  selector:
    matchLabels: {{ toJson $labels }}
  template:
    metadata:
      labels: {{ toJson $labels }}
      {{- with .Values.podAnnotations }}
      annotations: {{ toJson . }}
      {{- end }}
    spec:
      containers:
        - name: controller
          image: example.com/load-balancer-controller:{{ .Chart.AppVersion }}
          args: ["--cluster-name={{ .Values.clusterName }}"]
