"""etcd, kube-apiserver, the controller manager and the scheduler."""

import base64
import json
from pathlib import Path

from bed import paths
from bed.kube import ApiError, Kube
from bed.pki import Authority
from bed.processes import Children, free_ports
from bed.state import Bed
from bed.waiting import wait_for

EGRESS_SOCKET = "egress.sock"
USERS = {
    "admin": "admin",
    "standins": "system:bed",
    "controller-manager": "system:kube-controller-manager",
    "scheduler": "system:kube-scheduler",
}
AUDIT_POLICY = {
    "apiVersion": "audit.k8s.io/v1",
    "kind": "Policy",
    "omitStages": ["RequestReceived", "ResponseStarted"],
    "rules": [
        {"level": "None", "users": ["system:apiserver", *(u for u in USERS.values() if u.startswith("system:"))]},
        {"level": "Metadata"},
    ],
}
# Whatever the API server would send into the cluster's network goes to a socket of ours instead.
EGRESS = {
    "apiVersion": "apiserver.k8s.io/v1beta1",
    "kind": "EgressSelectorConfiguration",
    "egressSelections": [
        {
            "name": "cluster",
            "connection": {"proxyProtocol": "HTTPConnect", "transport": {"uds": {"udsName": EGRESS_SOCKET}}},
        }
    ],
}
# The node sends no heartbeats, and there are no metrics to scale on.
CONTROLLERS_OFF = ("node-lifecycle-controller", "horizontal-pod-autoscaler-controller")


def write_kubeconfig(path: Path, server: str, ca: Path | None, user: dict[str, str]) -> None:
    cluster = {"server": server, **({"certificate-authority-data": encoded(ca)} if ca else {})}
    config = {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "bed", "cluster": cluster}],
        "users": [{"name": "bed", "user": user}],
        "contexts": [{"name": "bed", "context": {"cluster": "bed", "user": "bed"}}],
        "current-context": "bed",
    }
    path.touch(mode=0o600)
    path.write_text(json.dumps(config, indent=2))


def encoded(path: Path) -> str:
    return base64.b64encode(path.read_bytes()).decode()


def write_files(bed: Bed) -> None:
    ca = Authority(bed.pki)
    ca.issue("apiserver", "kube-apiserver", hosts=["127.0.0.1", "localhost", "kubernetes.default.svc"])
    ca.issue("service-accounts", "service-accounts")
    Authority(bed.pki, "front-proxy-ca").issue("front-proxy", "front-proxy")
    for stem, user in USERS.items():
        ca.issue(stem, user, "system:masters")
        credentials = {
            "client-certificate-data": encoded(bed.pki / f"{stem}.crt"),
            "client-key-data": encoded(bed.pki / f"{stem}.key"),
        }
        path = bed.kubeconfig if stem == "admin" else bed.pki / f"{stem}.kubeconfig"
        write_kubeconfig(path, bed.api_url, ca.certificate, credentials)
    if bed.aws_url:
        asker = f"/{bed.region}/{bed.cluster_name}" if bed.guest else ""
        write_kubeconfig(bed.pki / "token-webhook.kubeconfig", f"{bed.aws_url}/_bed/eks/token-review{asker}", None, {})
    (bed.dir / "audit-policy.json").write_text(json.dumps(AUDIT_POLICY))
    (bed.dir / "egress.json").write_text(json.dumps(EGRESS))


def start(bed: Bed, children: Children) -> None:
    """Returns once the API server is ready. Paths in flags are relative to the bed's folder."""
    # Webhooks and APIServices without a caBundle, which a running operator would inject, trust our CA.
    env = {"GOGC": "300", "SSL_CERT_FILE": "pki/ca.crt", "SSL_CERT_DIR": "none", "ETCD_UNSUPPORTED_ARCH": "arm64"}
    etcd, peer = (f"http://127.0.0.1:{port}" for port in free_ports(2))
    children.start("etcd", [paths.tool("etcd"), *_etcd_flags(etcd, peer)], env)
    children.start("apiserver", [paths.tool("kube-apiserver"), *_apiserver_flags(bed, etcd)], env)

    kube = Kube(bed, "standins")

    def ready() -> bool:
        children.check()
        try:
            return kube.request("GET", "/readyz") == "ok"
        except (OSError, ApiError):
            return False

    wait_for(ready, "the API server", timeout=300)
    for name, flags in (("controller-manager", _controller_flags()), ("scheduler", [])):
        common = [f"--kubeconfig=pki/{name}.kubeconfig", "--secure-port=0", "--leader-elect=false"]
        limits = ["--kube-api-qps=200", "--kube-api-burst=400"]
        children.start(name, [paths.tool(f"kube-{name}"), *common, *limits, *flags], env)


def _etcd_flags(client: str, peer: str) -> list[str]:
    return [
        "--data-dir=tmp/etcd",
        f"--listen-client-urls={client}",
        f"--advertise-client-urls={client}",
        f"--listen-peer-urls={peer}",
        f"--initial-advertise-peer-urls={peer}",
        f"--initial-cluster=default={peer}",
        "--unsafe-no-fsync",
        # Only a watch cache subscribes to these. Without them, it would fall behind on a quiet kind.
        "--experimental-watch-progress-notify-interval=250ms",
    ]


def _apiserver_flags(bed: Bed, etcd: str) -> list[str]:
    tokens = [
        "--authentication-token-webhook-config-file=pki/token-webhook.kubeconfig",
        "--authentication-token-webhook-version=v1",
        "--authentication-token-webhook-cache-ttl=0s",
    ]
    return [
        f"--etcd-servers={etcd}",
        f"--secure-port={bed.api_url.rpartition(':')[2]}",
        "--bind-address=127.0.0.1",
        "--advertise-address=127.0.0.1",
        "--endpoint-reconciler-type=none",
        "--service-cluster-ip-range=127.96.0.0/16",
        "--authorization-mode=RBAC",
        "--allow-privileged=true",
        "--disable-admission-plugins=TaintNodesByCondition",
        # With this etcd, the cache needs a steady stream of progress events, which keeps an idle bed busy.
        f"--watch-cache={str(bed.watch_cache).lower()}",
        "--etcd-count-metric-poll-period=0",
        "--profiling=false",
        "--egress-selector-config-file=egress.json",
        "--audit-policy-file=audit-policy.json",
        "--audit-log-path=audit.log",
        "--audit-log-maxsize=100000",
        "--tls-cert-file=pki/apiserver.crt",
        "--tls-private-key-file=pki/apiserver.key",
        "--client-ca-file=pki/ca.crt",
        "--service-account-key-file=pki/service-accounts.key",
        "--service-account-signing-key-file=pki/service-accounts.key",
        "--service-account-issuer=https://kubernetes.default.svc",
        "--requestheader-client-ca-file=pki/front-proxy-ca.crt",
        "--requestheader-allowed-names=front-proxy",
        "--requestheader-username-headers=X-Remote-User",
        "--requestheader-group-headers=X-Remote-Group",
        "--requestheader-extra-headers-prefix=X-Remote-Extra-",
        "--proxy-client-cert-file=pki/front-proxy.crt",
        "--proxy-client-key-file=pki/front-proxy.key",
        *(tokens if bed.aws_url else []),
    ]


def _controller_flags() -> list[str]:
    return [
        "--controllers=*," + ",".join(f"-{name}" for name in CONTROLLERS_OFF),
        "--service-account-private-key-file=pki/service-accounts.key",
        "--root-ca-file=pki/ca.crt",
        "--flex-volume-plugin-dir=tmp/flex",
    ]
