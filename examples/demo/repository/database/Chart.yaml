apiVersion: v2
name: database
version: 2.1.0
appVersion: "2.1.0"
description: A StatefulSet with a generated password and a migration hook
