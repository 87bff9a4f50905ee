# Gives Grafana's administrator a new password on a schedule. Skipped unless the schedule is given.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: gco-grafana-password
  namespace: monitoring
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: gco-grafana-password
  namespace: monitoring
rules:
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [kube-prometheus-stack-grafana]
    verbs: [patch]
  - apiGroups: [""]
    resources: [pods]
    verbs: [deletecollection]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: gco-grafana-password
  namespace: monitoring
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: gco-grafana-password}
subjects:
  - {kind: ServiceAccount, name: gco-grafana-password, namespace: monitoring}
---
apiVersion: batch/v1
kind: CronJob
metadata:
  name: gco-grafana-password
  namespace: monitoring
spec:
  schedule: "{{GRAFANA_ADMIN_PASSWORD_ROTATION_SCHEDULE}}"
  timeZone: Etc/UTC
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 3
      activeDeadlineSeconds: 1800
      podReplacementPolicy: Failed
      template:
        spec:
          serviceAccountName: gco-grafana-password
          # A new pod for each attempt, which mounts the Secret as it is by then.
          restartPolicy: Never
          securityContext: {runAsNonRoot: true, runAsUser: 1000, runAsGroup: 1000, seccompProfile: {type: RuntimeDefault}}
          volumes: [{name: admin, secret: {secretName: kube-prometheus-stack-grafana}}]
          containers:
            - name: rotate
              image: quay.io/curl/curl:8.11.1
              env:
                - {name: GRAFANA, value: "http://kube-prometheus-stack-grafana.monitoring.svc"}
                - {name: ADMIN, value: /admin}
                - {name: ACCOUNT, value: /var/run/secrets/kubernetes.io/serviceaccount}
              resources:
                requests: {cpu: 10m, memory: 32Mi}
                limits: {memory: 64Mi}
              securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
              volumeMounts: [{name: admin, mountPath: /admin, readOnly: true}]
              command: [sh, -euc]
              args:
                - |
                  # AUTHORIZATION BODY, then curl's arguments. The first two stay off the command line.
                  call() {
                    settings=$(printf 'header = "Authorization: %s"\n' "$1"; [ -z "$2" ] || printf 'data = %s\n' "$2")
                    shift 2
                    printf '%s\n' "$settings" | curl --config - --fail --silent --show-error --max-time 30 --output /dev/null "$@"
                  }
                  encode() { printf %s "$1" | base64 | tr -d '\n'; }
                  # PASSWORD METHOD PATH BODY
                  grafana() {
                    call "Basic $(encode "$(cat "$ADMIN/admin-user"):$1")" "$4" --request "$2" \
                      --header 'Content-Type: application/json' "$GRAFANA$3"
                  }
                  # METHOD PATH BODY
                  kubernetes() {
                    call "Bearer $(cat "$ACCOUNT/token")" "$3" --request "$1" --cacert "$ACCOUNT/ca.crt" \
                      --header 'Content-Type: application/merge-patch+json' \
                      "https://$KUBERNETES_SERVICE_HOST:$KUBERNETES_SERVICE_PORT/api/v1/namespaces/monitoring/$2"
                  }
                  # gco does not count a change by a manager with such a name as drift.
                  store() { kubernetes PATCH 'secrets/kube-prometheus-stack-grafana?fieldManager=password-manager' "{\"data\":{$1}}"; }

                  # Stored before Grafana gets it, so that the next attempt can finish if this one is killed.
                  if [ -s "$ADMIN/next-password" ]; then
                    next=$(cat "$ADMIN/next-password")
                  else
                    next=$(od -An -N24 -tx1 /dev/urandom | tr -d ' \n')
                    [ "${#next}" = 48 ]
                    store "\"next-password\":\"$(encode "$next")\""
                  fi
                  # This is refused if an earlier attempt got this far. The call after it decides.
                  grafana "$(cat "$ADMIN/admin-password")" PUT /api/admin/users/1/password "{\"password\":\"$next\"}" || true
                  grafana "$next" GET /api/user ''
                  store "\"admin-password\":\"$(encode "$next")\",\"next-password\":null"
                  # Grafana's sidecars log in with the password that they started with.
                  kubernetes DELETE 'pods?labelSelector=app.kubernetes.io/name=grafana,app.kubernetes.io/instance=kube-prometheus-stack' ''
