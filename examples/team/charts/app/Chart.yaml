apiVersion: v2
name: app
description: A web server that shows its settings
version: 1.0.0
