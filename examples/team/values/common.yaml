settings:
  region: ((var:region))
  logLevel: debug
