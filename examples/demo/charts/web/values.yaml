replicaCount: 1
settings:
  greeting: Hello
  database: database:5432
