storage: 8Gi
