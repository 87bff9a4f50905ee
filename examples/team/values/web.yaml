replicas: ((var:replicas))
roleArn: ((var:web_role))
settings:
  host: web.((var:domain))
