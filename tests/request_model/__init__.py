"""Seeded sequences of cancelled, repeated and reordered requests, for every type of custom resource.

`subjects` has a stack for each type, and `sequence` plays CloudFormation's and Lambda's parts against it.
"""
