settings:
  logLevel: warn
