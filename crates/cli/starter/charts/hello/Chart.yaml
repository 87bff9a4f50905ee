apiVersion: v2
name: hello
description: A web server that serves one greeting
version: 0.1.0
