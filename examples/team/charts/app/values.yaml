image: public.ecr.aws/docker/library/busybox:1.37
replicas: 1
roleArn: ""
settings: {}
