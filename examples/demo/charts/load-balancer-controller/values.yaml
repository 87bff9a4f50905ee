# Goes into the load balancer's cluster tag. Empty means the test bed's cluster.
clusterName: ""
podAnnotations: {}
