apiVersion: v2
name: queue-operator
version: 0.4.0
appVersion: "0.4.0"
description: A CRD, and a webhook with a generated certificate
