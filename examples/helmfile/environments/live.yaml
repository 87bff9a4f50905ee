timeout: 600
database: {size: 100Gi}
mailcatcher: {enabled: false}
