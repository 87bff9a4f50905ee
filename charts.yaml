# The add-ons that ship with gco. Each key under `charts` is a Helm release; docs/catalog.md lists the fields.
# A stack picks from them with EnabledCharts and changes any field with Charts.
version: 1

# Keeps Karpenter from evicting a controller to consolidate nodes. On a DaemonSet it would pin every node.
x-do-not-disrupt: &do-not-disrupt
  karpenter.sh/do-not-disrupt: "true"

# A pod that requests nothing counts as free, so Auto Mode would pack them all onto one small node.
x-small: &small
  requests: {cpu: 50m, memory: 128Mi}

charts:
  aws-load-balancer-controller:
    repo_url: https://aws.github.io/eks-charts
    chart: aws-load-balancer-controller
    retries: 4
    version: 3.5.0
    namespace: kube-system
    create_namespace: false
    wait_timeout: 8m
    # The controller ignores Gateways unless their CRDs are there when it starts. Change these with `version`.
    crd_bundles:
      - name: gateway-api-standard-v1.6.0
        url: https://github.com/kubernetes-sigs/gateway-api/releases/download/v1.6.0/standard-install.yaml
        size: 1170953
        sha256: a557172e8348f758479e9ee4000bbbb4b4aa48302a6b73461823ea5349bad56d
        object_count: 12
        crd_count: 10
      - name: aws-lbc-gateway-v3.5.0
        url: https://raw.githubusercontent.com/kubernetes-sigs/aws-load-balancer-controller/v3.5.0/config/crd/gateway/gateway-crds.yaml
        size: 129368
        sha256: fce68bbfc74b4ed7dbea675f46981cbef1fffc8981cf19c0c1e7a2e9d6464862
        object_count: 3
        crd_count: 3
    # Only this controller can delete the Gateway's load balancer.
    uninstall_last: true
    uninstall_timeout: 4m
    # It tags each load balancer with this name, and publishing goes by that tag.
    cluster_name_value: clusterName
    values:
      # For `gco addons check`, and local installs without --cluster.
      clusterName: local
      # Without these it asks the instance metadata service, which pods on Auto Mode and Fargate cannot reach.
      region: ((var:region?))
      vpcId: ((var:vpc_id?))
      serviceAccount:
        name: aws-load-balancer-controller
      # Gateways only: Ingresses and Services stay with EKS Auto Mode.
      controllerConfig:
        featureGates:
          ALBGatewayAPI: true
          NLBGatewayAPI: false
          EnableServiceController: false
      enableServiceMutatorWebhook: false
      # By default it would take the Ingresses of class `alb`, and refuse every Ingress while it is down.
      ingressClass: gco-none
      webhookConfig:
        disableIngressValidation: true
      createIngressClassResource: false
      ingressClassParams:
        create: false
      defaultTargetType: ip
      defaultLoadBalancerScheme: internal
      resources: {requests: {cpu: 100m, memory: 128Mi}}
      podAnnotations: *do-not-disrupt

  keda:
    repo_url: https://kedacore.github.io/charts
    chart: keda
    retries: 4
    version: 2.20.2
    namespace: keda
    role_arn_value: [serviceAccount, operator, annotations, eks.amazonaws.com/role-arn]
    drain_api_groups: [keda.sh, eventing.keda.sh]
    strip_finalizers: true
    uninstall_timeout: 4m
    values:
      # Empty means every namespace.
      watchNamespace: ""
      prometheus:
        operator: {enabled: true}
        metricServer: {enabled: true}
      serviceAccount:
        operator:
          name: keda-operator
      podAnnotations:
        keda: *do-not-disrupt
        metricsAdapter: *do-not-disrupt
        webhooks: *do-not-disrupt

  # Auto Mode's nodes have this plugin built in, so the chart keeps off them. It serves any other nodes.
  aws-efa-device-plugin:
    enabled: false
    repo_url: https://aws.github.io/eks-charts
    chart: aws-efa-k8s-device-plugin
    retries: 4
    version: v0.5.30
    namespace: kube-system
    create_namespace: false
    values:
      tolerations:
        - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
        - {key: vpc.amazonaws.com/efa, operator: Exists, effect: NoSchedule}
        - {key: aws.amazon.com/neuron, operator: Exists, effect: NoSchedule}

  aws-neuron-device-plugin:
    repo_url: oci://public.ecr.aws/neuron
    chart: neuron-helm-chart
    retries: 4
    version: 1.9.0
    namespace: kube-system
    create_namespace: false
    values:
      npd:
        enabled: false
      scheduler:
        enabled: false
      devicePlugin:
        tolerations:
          - {key: aws.amazon.com/neuron, operator: Exists, effect: NoSchedule}
          - {key: vpc.amazonaws.com/efa, operator: Exists, effect: NoSchedule}

  volcano:
    repo_url: https://volcano-sh.github.io/helm-charts
    chart: volcano
    retries: 4
    version: 1.15.1
    namespace: volcano-system
    # Its images come from Docker Hub, which can be slow; `basic.image_registry` names a mirror.
    wait: false
    wait_timeout: 8m
    values:
      basic:
        image_tag_version: v1.15.1
      custom:
        admission_resources: *small
        controller_resources: *small
        scheduler_resources: *small

  kuberay-operator:
    repo_url: https://ray-project.github.io/kuberay-helm
    chart: kuberay-operator
    retries: 4
    version: 1.7.0
    namespace: ray-system
    values:
      image:
        repository: quay.io/kuberay/operator
        tag: v1.7.0

  cert-manager:
    repo_url: https://charts.jetstack.io
    chart: cert-manager
    retries: 4
    version: v1.21.1
    namespace: cert-manager
    values:
      crds:
        enabled: true
      # Dependants retry until the webhook answers, so this hook would only add a wait.
      startupapicheck:
        enabled: false
      podAnnotations: *do-not-disrupt
      resources: *small
      webhook: {resources: *small}
      cainjector: {resources: *small}

  slinky-slurm-operator:
    enabled: false
    repo_url: oci://ghcr.io/slinkyproject/charts
    chart: slurm-operator
    retries: 4
    version: 1.2.1
    namespace: slurm-operator
    depends_on: [cert-manager]
    values:
      crds:
        enabled: true
      certManager:
        enabled: true
      operator: {resources: *small}
      webhook: {resources: *small}

  slinky-slurm:
    enabled: false
    repo_url: oci://ghcr.io/slinkyproject/charts
    chart: slurm
    retries: 4
    version: 1.2.1
    namespace: gco-jobs
    depends_on: [slinky-slurm-operator]
    values:
      clusterName: gco-slurm
      controller:
        persistence:
          # The base manifests make this claim when the stack has a file system.
          existingClaim: gco-shared-storage
      accounting:
        enabled: false
      nodesets:
        workers:
          replicas: 2
      partitions:
        all:
          enabled: true

  yunikorn:
    enabled: false
    repo_url: https://apache.github.io/yunikorn-release
    chart: yunikorn
    retries: 4
    version: 1.8.0
    namespace: yunikorn
    values:
      # Schedule only the pods that ask for YuniKorn.
      embedAdmissionController: false
      podAnnotations: *do-not-disrupt
      yunikornDefaults:
        queues.yaml: |
          partitions:
            - name: default
              # The queue in the pod's label yunikorn.apache.org/queue, or else one named after its namespace.
              placementrules:
                - {name: provided, create: false}
                - {name: tag, value: namespace, create: true}
              queues:
                - name: root
                  submitacl: "*"
                  queues:
                    - name: gpu-workloads
                      resources: {guaranteed: {vcore: "32", memory: 64G}, max: {vcore: "128", memory: 256G}}
                    - name: cpu-workloads
                      resources: {guaranteed: {vcore: "16", memory: 32G}, max: {vcore: "64", memory: 128G}}

  kube-prometheus-stack:
    enabled: false
    repo_url: https://prometheus-community.github.io/helm-charts
    chart: kube-prometheus-stack
    retries: 4
    version: 88.5.3
    namespace: monitoring
    wait: false
    wait_timeout: 8m
    values:
      # On EKS Auto Mode these do not run as pods, so the alerts that they are down would always fire.
      defaultRules:
        rules: {kubeControllerManager: false, kubeProxy: false, kubeSchedulerAlerting: false}
      prometheus:
        prometheusSpec:
          # Take monitors and rules from every release, not just this one.
          serviceMonitorSelectorNilUsesHelmValues: false
          podMonitorSelectorNilUsesHelmValues: false
          probeSelectorNilUsesHelmValues: false
          ruleSelectorNilUsesHelmValues: false
          scrapeConfigSelectorNilUsesHelmValues: false
          # No limit: its memory grows with the number of series.
          resources: {requests: {cpu: 200m, memory: 1Gi}}
          podMetadata: {annotations: *do-not-disrupt}
      prometheusOperator:
        podAnnotations: *do-not-disrupt
        resources: *small
      kube-state-metrics:
        resources: *small
      grafana:
        podAnnotations: *do-not-disrupt
        resources: {requests: {cpu: 100m, memory: 512Mi}}
        # The first start migrates its database, which can take over seven minutes.
        livenessProbe:
          failureThreshold: 60
        progressDeadlineSeconds: 900
        # By default it could read every Secret in the cluster, and would load any namespace's dashboards.
        rbac:
          namespaced: true
        sidecar:
          dashboards: {searchNamespace: monitoring}
          resources: *small
        grafana.ini:
          users: {allow_sign_up: false}
          auth.anonymous: {enabled: false}
          security: {cookie_samesite: strict, disable_gravatar: true}
          snapshots: {external_enabled: false}
          analytics: {reporting_enabled: false, check_for_updates: false, check_for_plugin_updates: false}

  opencost:
    enabled: false
    repo_url: https://opencost.github.io/opencost-helm-chart
    chart: opencost
    retries: 4
    version: 2.5.17
    namespace: monitoring
    create_namespace: false
    depends_on: [kube-prometheus-stack]
    wait: false
    wait_timeout: 8m
    values:
      # Name the cluster in opencost.exporter.defaultClusterId. This chart's `clusterName` is a DNS zone.
      opencost:
        exporter:
          resources: *small
          securityContext:
            {runAsNonRoot: true, runAsUser: 1000, allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
        prometheus:
          internal:
            serviceName: kube-prometheus-stack-prometheus
            namespaceName: monitoring
            port: 9090
        metrics:
          serviceMonitor:
            enabled: true
        mcp:
          enabled: false
      podAnnotations: *do-not-disrupt

  kueue:
    repo_url: oci://registry.k8s.io/kueue/charts
    chart: kueue
    retries: 4
    version: 0.19.2
    namespace: kueue-system
    # Its webhooks fail closed, and would block other charts' workloads while it rolls.
    after: "*"
    drain_api_groups: [kueue.x-k8s.io]
    strip_finalizers: true
    uninstall_timeout: 4m
    values:
      controllerManager:
        manager:
          podAnnotations: *do-not-disrupt
