apiVersion: v2
name: web
version: 1.0.0
appVersion: "1.0.0"
description: A web server that restarts when its settings change
