"""An EKS cluster record leads to the bed's API server, or to a guest's. Tokens are verified against access entries."""

import contextlib
import json
from pathlib import Path

from ministack.core.responses import set_request_account_id, set_request_region
from ministack.services import eks, iam

from bed.control_plane import encoded
from bed.emulator.plugins import Answer, Emulator, Request, around
from bed.kube import ApiError, Kube
from bed.state import Bed
from bed.waiting import wait_for

CLUSTER_TRUST = json.dumps(
    {"Statement": [{"Effect": "Allow", "Principal": {"Service": "eks.amazonaws.com"}, "Action": "sts:AssumeRole"}]}
)
# Any other access policy grants nothing.
ROLES = {
    "AmazonEKSClusterAdminPolicy": "cluster-admin",
    "AmazonEKSAdminPolicy": "admin",
    "AmazonEKSAdminViewPolicy": "bed:admin-view",
    "AmazonEKSEditPolicy": "edit",
    "AmazonEKSViewPolicy": "view",
}
RBAC = "rbac.authorization.k8s.io"
REVIEW = "/_bed/eks/token-review"


def install(emulator: Emulator) -> None:
    bed = emulator.bed
    clusters = Clusters(bed)

    @around(eks, "_create_cluster")
    def create_cluster(original, body, *args, **kwargs):
        answer = original(body, *args, **kwargs)
        if answer[0] < 400:
            authority = {"data": encoded(bed.pki / "ca.crt")}
            eks._clusters[body["name"]].update(endpoint=bed.api_url, certificateAuthority=authority, status="ACTIVE")
        return answer

    # MiniStack would write RBAC into a k3s container.
    eks._schedule_access_policy_reconcile = lambda *_: None
    emulator.route(lambda request: request.path == "/_bed/eks/clusters", clusters.register)
    emulator.route(lambda request: request.path == "/_bed/eks/join", clusters.join)
    emulator.route(lambda request: request.path == "/_bed/eks/leave", clusters.leave)
    emulator.route(lambda request: request.path.startswith(REVIEW), clusters.review)
    emulator.resource("AWS::EKS::AccessEntry", create=_create_entry, update=_update_entry, delete=_delete_entry)


class Clusters:
    def __init__(self, bed: Bed):
        self._bed = bed
        self._own = Rbac(bed)
        self._guests: dict[tuple[str, ...], Rbac] = {}

    def register(self, request: Request) -> Answer:
        """Records cluster `name`, with any `fields` overridden. With `aliasOf`, it uses that one's access entries."""
        wanted = request.json()
        name = wanted["name"]
        self._record(wanted.get("region", self._bed.region), name)
        eks._clusters[name].update(wanted.get("fields", {}), _alias_of=wanted.get("aliasOf"))
        return 200, eks._sanitize(eks._clusters[name])

    def join(self, request: Request) -> Answer:
        """Records the guest bed in the given folder as a cluster of its own."""
        guest = Bed.load(Path(request.json()))
        set_request_region(guest.region)
        if guest.cluster_name in eks._clusters:
            return 409, f"there is a cluster {guest.cluster_name} in {guest.region} already"
        self._guests[guest.region, guest.cluster_name] = Rbac(guest)
        self._record(guest.region, guest.cluster_name)
        authority = {"data": encoded(guest.pki / "ca.crt")}
        eks._clusters[guest.cluster_name].update(endpoint=guest.api_url, certificateAuthority=authority)
        return 200, {}

    def leave(self, request: Request) -> Answer:
        region, name = request.json()
        set_request_region(region)
        eks._delete_cluster(name)
        del self._guests[region, name]
        return 200, {}

    def _record(self, region: str, name: str) -> None:
        set_request_region(region)
        if name not in eks._clusters:
            iam._create_role({"RoleName": ["eks-role"], "AssumeRolePolicyDocument": [CLUSTER_TRUST]})
            body = {"name": name, "version": "1.34", "accessConfig": {"authenticationMode": "API"}}
            _checked(eks._create_cluster(body, f"arn:aws:iam::{self._bed.account}:root"))

    def review(self, request: Request) -> Answer:
        review = request.json()
        # A guest's API server adds /REGION/NAME to the path.
        asker = tuple(request.path.removeprefix(REVIEW).split("/")[1:])
        user = self._user(review["spec"]["token"], self._guests.get(asker) if asker else self._own)
        status = {"authenticated": True, "user": user} if user else {"authenticated": False}
        return 200, {"apiVersion": review["apiVersion"], "kind": "TokenReview", "status": status}

    def _user(self, token: str, server: "Rbac | None") -> dict | None:
        # A token names its cluster only through its signature.
        for (account, region, name), cluster in list(eks._clusters.all_items()):
            set_request_account_id(account)
            set_request_region(region)
            owner = cluster.get("_alias_of") or name
            if self._guests.get((region, owner), self._own) is not server:
                continue
            credential = eks._verify_eks_token(token, name)
            if entry := credential and eks._access_entry_for_principal(
                owner, account, region, credential.principal_arn
            ):
                granted = [
                    group
                    for principal, policy, association in eks._access_policy_associations(owner, account, region)
                    if principal == entry["principalArn"]
                    for group in server.groups(policy.rpartition("/")[2], association["accessScope"])
                ]
                groups = ["system:authenticated", *entry["kubernetesGroups"], *granted]
                return {"username": entry["username"] or credential.principal_arn, "groups": groups}
        return None


class Rbac:
    """The bindings on one API server."""

    def __init__(self, bed: Bed):
        self._kube = Kube(bed, "standins")
        self._bound: set[str] = set()

    def groups(self, policy: str, scope: dict) -> list[str]:
        """The groups that stand for a policy in a scope, bound in RBAC."""
        if policy not in ROLES:
            return []
        if scope["type"] == "cluster":
            return [self._bind(policy, None)]
        return [self._bind(policy, namespace) for namespace in scope["namespaces"]]

    def _bind(self, policy: str, namespace: str | None) -> str:
        group = f"bed:eks:{policy}:{namespace or 'cluster'}"
        if group in self._bound:
            return group
        if policy == "AmazonEKSAdminViewPolicy":
            rules = [{"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list", "watch"]}]
            role = {"kind": "ClusterRole", "metadata": {"name": ROLES[policy]}, "rules": rules}
            self._kube.apply({"apiVersion": f"{RBAC}/v1", **role})
        binding = {
            "apiVersion": f"{RBAC}/v1",
            "kind": "RoleBinding" if namespace else "ClusterRoleBinding",
            "metadata": {"name": group},
            "roleRef": {"apiGroup": RBAC, "kind": "ClusterRole", "name": ROLES[policy]},
            "subjects": [{"apiGroup": RBAC, "kind": "Group", "name": group}],
        }
        # A namespace may not exist yet, and may be made again.
        with contextlib.suppress(ApiError):
            self._kube.apply(binding, namespace)
            # The authorizer reads bindings from a cache, which may lag behind the request that is being reviewed.
            wait_for(lambda: self._may_list_pods(group, namespace), f"the binding {group} to apply", timeout=20)
            if not namespace:
                self._bound.add(group)
        return group

    def _may_list_pods(self, group: str, namespace: str | None) -> bool:
        """Every role in ROLES allows it."""
        spec = {"groups": [group], "resourceAttributes": {"verb": "list", "resource": "pods", "namespace": namespace}}
        review = self._kube.request("POST", "/apis/authorization.k8s.io/v1/subjectaccessreviews", {"spec": spec})
        return bool(review["status"]["allowed"])


def _checked(answer: tuple) -> dict:
    status, _, body = answer
    if status >= 400:
        raise ValueError(json.loads(body).get("message", body))
    return json.loads(body)


def _create_entry(_logical_id: str, properties: dict, _stack: str) -> tuple[str, dict]:
    cluster, principal = properties["ClusterName"], properties["PrincipalArn"]
    fields = {
        "principalArn": principal,
        "kubernetesGroups": properties.get("KubernetesGroups", []),
        "username": properties.get("Username", ""),
        "type": properties.get("Type", "STANDARD"),
    }
    entry = _checked(eks._create_access_entry(cluster, fields))["accessEntry"]
    for policy in properties.get("AccessPolicies", []):
        scope = {"type": policy["AccessScope"]["Type"], "namespaces": policy["AccessScope"].get("Namespaces", [])}
        association = {"policyArn": policy["PolicyArn"], "accessScope": scope}
        _checked(eks._associate_access_policy(cluster, principal, association))
    return f"{principal}|{cluster}", {"AccessEntryArn": entry["accessEntryArn"]}


def _update_entry(physical_id: str, old: dict, new: dict, stack: str) -> tuple[str, dict]:
    _delete_entry(physical_id, old)
    return _create_entry(physical_id, new, stack)


def _delete_entry(physical_id: str, _properties: dict) -> None:
    principal, _, cluster = physical_id.partition("|")
    eks._delete_access_entry(cluster, principal)
