apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}
  namespace: {{ .Release.Namespace }}
  labels: {{ merge (dict "app" .Release.Name) .Values.labels | toJson }}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels: {app: {{ .Release.Name }}}
  template:
    metadata:
      labels: {app: {{ .Release.Name }}}
    spec:
      containers:
        - name: main
          image: {{ .Values.image.repository }}:{{ .Values.image.tag }}
          args: {{ toJson .Values.args }}
          ports: {{ toJson .Values.ports }}
          {{- with .Values.resources }}
          resources: {{ toJson . }}
          {{- end }}
          env:
            - {name: SERVICE, value: {{ .Release.Name }}}
            {{- range $name, $value := .Values.env }}
            - {name: {{ $name }}, value: {{ toJson $value }}}
            {{- end }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}
  namespace: {{ .Release.Namespace }}
spec:
  selector: {app: {{ .Release.Name }}}
  ports:
    - {name: http, port: 80, targetPort: http}
