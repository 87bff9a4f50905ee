replicas: 6
resources: null # The namespace's LimitRange decides.
