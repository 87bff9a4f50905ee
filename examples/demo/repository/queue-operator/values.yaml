failurePolicy: Fail
