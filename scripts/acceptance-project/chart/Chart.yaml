apiVersion: v2
name: gco-acceptance
version: 1.0.0
description: Makes no pod, so it needs no node and no image
