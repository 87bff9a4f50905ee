apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ .Release.Name }}
  {{- with .Values.roleArn }}
  annotations:
    eks.amazonaws.com/role-arn: {{ quote . }}
  {{- end }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}
data: {{ toJson .Values.settings }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels:
      app: {{ .Release.Name }}
  template:
    metadata:
      labels:
        app: {{ .Release.Name }}
    spec:
      serviceAccountName: {{ .Release.Name }}
      terminationGracePeriodSeconds: 1
      containers:
        - name: app
          image: {{ quote .Values.image }}
          command: [httpd, -f, -p, "8080", -h, /www]
          volumeMounts:
            - {name: settings, mountPath: /www}
      volumes:
        - name: settings
          configMap:
            name: {{ .Release.Name }}
