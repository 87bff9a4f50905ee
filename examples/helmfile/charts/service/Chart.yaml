apiVersion: v2
name: service
description: A Deployment and its Service
version: 1.0.0
