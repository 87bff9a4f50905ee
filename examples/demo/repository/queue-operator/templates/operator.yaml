apiVersion: apps/v1
kind: Deployment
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
        - name: operator
          image: example.com/queue-operator:{{ .Chart.AppVersion }}
          volumeMounts:
            - {name: tls, mountPath: /tls}
      volumes:
        - name: tls
          secret: {secretName: {{ .Release.Name }}-tls}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}
spec:
  selector: {app: {{ .Release.Name }}}
  ports:
    - {port: 443, targetPort: 9443}
