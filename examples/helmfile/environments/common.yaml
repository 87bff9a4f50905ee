logLevel: info
queues: [mail, orders]
database: {version: 1.1.0, size: 5Gi}
mailcatcher: {enabled: true}
