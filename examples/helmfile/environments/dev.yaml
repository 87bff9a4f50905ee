domain: dev.example.com
logLevel: debug
database: {version: 2.0.0}
