apiVersion: v2
name: dashboard
version: 1.3.0
appVersion: "1.3.0"
description: One pod on every node
