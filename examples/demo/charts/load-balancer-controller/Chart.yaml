apiVersion: v2
name: load-balancer-controller
version: 0.1.0
appVersion: "0.1.0"
description: Minimal Gateway CRDs, and the Deployment that switches the test bed's load balancer controller on
