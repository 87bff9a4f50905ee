apiVersion: v2
name: store
description: A StatefulSet with a volume and a configuration file
version: 1.0.0
