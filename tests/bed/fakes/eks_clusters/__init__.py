"""The life of an EKS cluster, which MiniStack lacks: slow transitions, updates, tags and paging.

It keeps MiniStack's records, so a cluster made here leads to the bed's API server. POST /_bed/eks-clusters/NAME
sets `hold` (nothing finishes), `failNext` (the next update fails) or `insights`, and returns the writes so far.
"""

import contextvars
import re
import threading
import time
import uuid
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from urllib.parse import parse_qs, unquote

from ministack.core import iam_actions, iam_evaluator
from ministack.core.responses import set_request_region
from ministack.services import eks, iam

from bed.emulator.plugins import Answer, Emulator, Request, around
from bed.fakes.eks_clusters import insights, rules
from bed.fakes.eks_clusters.rules import Refusal, require

CONTROL = "/_bed/eks-clusters/"
DURATION = 0.3
# AWS's pages are longer; short ones let a test fill several.
PAGE_SIZE = 3
IN_USE = "ResourceInUseException", 409
NOT_FOUND = "ResourceNotFoundException", 404


@dataclass
class History:
    """What is known about a cluster name beyond its record."""

    hold: bool = False
    fail_next: bool = False
    insights: list[dict] = field(default_factory=list)
    writes: list[dict] = field(default_factory=list)
    updates: dict[str, dict] = field(default_factory=dict)
    tokens: dict[str, tuple[dict, dict]] = field(default_factory=dict)
    # The status to show, when it ends, and what happens then.
    phase: tuple[str, float, Callable[[], None]] | None = None


class Clusters:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._histories: dict[tuple[str, str], History] = defaultdict(History)
        self._propagated_roles: set[str] = set()
        self._routes = {
            "POST /clusters": self.create,
            "GET /clusters": self.list,
            "GET /clusters/([^/]+)": self.describe,
            "DELETE /clusters/([^/]+)": self.delete,
            "POST /clusters/([^/]+)/update-config": self.update_config,
            "POST /clusters/([^/]+)/updates": self.update_version,
            "GET /clusters/([^/]+)/updates/([^/]+)": self.describe_update,
            "POST /clusters/([^/]+)/insights": self.list_insights,
            "GET /clusters/([^/]+)/insights/([^/]+)": self.describe_insight,
            "POST /tags/arn:.*:cluster/([^/]+)": self.tag,
            "DELETE /tags/arn:.*:cluster/([^/]+)": self.untag,
        }

    def handle(self, request: Request) -> Answer | None:
        for pattern, operation in self._routes.items():
            if match := re.fullmatch(pattern, f"{request.method} {unquote(request.path)}"):
                with self._lock:
                    return self._answer(request, operation, match.groups())
        return None

    def control(self, request: Request) -> Answer:
        wanted = request.json()
        history = self._histories[wanted["region"], request.path.removeprefix(CONTROL)]
        history.hold = wanted.get("hold", history.hold)
        history.fail_next = wanted.get("failNext", history.fail_next)
        history.insights = insights.checked(wanted.get("insights", history.insights))
        return 200, history.writes

    def _answer(self, request: Request, operation: Callable, arguments: tuple) -> Answer:
        set_request_region(request.region)
        for (region, _), history in list(self._histories.items()):
            if region == request.region and history.phase and not history.hold and history.phase[1] < time.monotonic():
                history.phase[2]()
                history.phase = None
        write = {"operation": operation.__name__, "request": request.json()}
        try:
            return 200, operation(request, *arguments)
        except Refusal as refusal:
            write["refused"] = refusal.answer[1]["message"]
            return refusal.answer
        finally:
            if request.method != "GET" and operation != self.list_insights:
                self._histories[request.region, arguments[0] if arguments else write["request"]["name"]].writes.append(
                    write
                )

    def _record(self, name: str) -> dict:
        require(name in eks._clusters, f"No cluster found for name: {name}.", *NOT_FOUND)
        return eks._clusters[name]

    def _replay(self, history: History, body: dict) -> dict | None:
        """The answer to an earlier request with the same token."""
        earlier, answer = history.tokens.get(body.get("clientRequestToken", ""), (body, None))
        require(earlier == body, "The client request token was used for another request.")
        return answer

    def create(self, request: Request) -> dict:
        body = request.json()
        rules.check_shape("CreateCluster", body)
        name, history = body["name"], self._histories[request.region, body["name"]]
        if earlier := self._replay(history, body):
            return earlier
        require(name not in eks._clusters, f"Cluster already exists with name: {name}", *IN_USE)
        require(len(body.get("tags", {})) <= 50, "Too many tags.")
        settings = rules.created(body)
        self._check_role(body["roleArn"], "eks.amazonaws.com")
        self._check_node_role(body)
        eks._handle_request_sync("POST", "/clusters", request.headers, request.body, request.query)
        record = self._record(name)
        settings["resourcesVpcConfig"] = record["resourcesVpcConfig"] | settings["resourcesVpcConfig"]
        record.update(settings)
        history.phase = "CREATING", time.monotonic() + DURATION, lambda: None
        history.tokens[body["clientRequestToken"]] = body, self.describe(request, name)
        return self.describe(request, name)

    def _check_role(self, arn: str, service: str) -> None:
        role = iam._roles.get(arn.rpartition("/")[2])
        require(role, f"roleArn, {arn}, does not exist")
        require(service in role["AssumeRolePolicyDocument"], f"The role {arn} does not trust {service}")
        require(role["AttachedPolicies"], "The provided role doesn't have the Amazon EKS Managed Policies")
        # IAM is eventually consistent, so the first use of a role always comes too early.
        seen = role["RoleId"] in self._propagated_roles
        self._propagated_roles.add(role["RoleId"])
        require(seen, "Error in role params")

    def _check_node_role(self, body: dict) -> None:
        if arn := body.get("computeConfig", {}).get("nodeRoleArn"):
            self._check_role(arn, "ec2.amazonaws.com")

    def list(self, request: Request) -> dict:
        names = sorted(name for name in eks._clusters if name >= request.query.get("nextToken", [""])[0])
        return {"clusters": names[:PAGE_SIZE], "nextToken": next(iter(names[PAGE_SIZE:]), None)}

    def describe(self, request: Request, name: str) -> dict:
        cluster = eks._sanitize(self._record(name))
        if phase := self._histories[request.region, name].phase:
            cluster["status"] = phase[0]
            if phase[0] == "CREATING":
                cluster.update(endpoint=None, certificateAuthority={}, identity=None)
        return {"cluster": cluster}

    def delete(self, request: Request, name: str) -> dict:
        record, history = self._record(name), self._histories[request.region, name]
        status = history.phase[0] if history.phase else "ACTIVE"
        require(status in ("ACTIVE", "DELETING"), f"Cannot delete because the cluster is {status}", *IN_USE)
        require(not record.get("deletionProtection"), "Deletion protection is enabled.", "InvalidRequestException")
        require(
            not any(key.startswith(f"{name}/") for key in eks._nodegroups), "Cluster has nodegroups attached", *IN_USE
        )
        history.phase = history.phase or ("DELETING", time.monotonic() + DURATION, lambda: eks._delete_cluster(name))
        return self.describe(request, name)

    def update_config(self, request: Request, name: str) -> dict:
        return self._update(request, name, "UpdateClusterConfig", rules.reconfigured)

    def update_version(self, request: Request, name: str) -> dict:
        return self._update(request, name, "UpdateClusterVersion", rules.upgraded)

    def _update(self, request: Request, name: str, operation: str, outcome: Callable) -> dict:
        body, record, history = request.json(), self._record(name), self._histories[request.region, name]
        rules.check_shape(operation, {**body, "name": name})
        if earlier := self._replay(history, body):
            return earlier
        require(not history.phase, "Cannot update because the cluster has an operation in progress", *IN_USE)
        kind, after = outcome(record, body)
        self._check_node_role(body)
        update = {"id": str(uuid.uuid4()), "status": "InProgress", "type": kind, "errors": []}
        fails, history.fail_next = history.fail_next, False

        def finish() -> None:
            if fails:
                error = {"errorCode": "IpNotAvailable", "errorMessage": "The subnets have no free addresses."}
                update.update(status="Failed", errors=[error])
            else:
                update["status"] = "Successful"
                record.update(after, tags=record["tags"])

        history.phase = "UPDATING", time.monotonic() + DURATION, finish
        history.updates[update["id"]] = update
        history.tokens[body["clientRequestToken"]] = body, {"update": update}
        return {"update": update}

    def describe_update(self, request: Request, name: str, update_id: str) -> dict | None:
        updates = self._histories[request.region, name].updates
        require(update_id in updates, f"No update found for ID: {update_id}", *NOT_FOUND)
        return {"update": updates[update_id]}

    def list_insights(self, request: Request, name: str) -> dict:
        self._record(name)
        return insights.listed(self._histories[request.region, name].insights, name, request.json())

    def describe_insight(self, request: Request, name: str, insight_id: str) -> dict:
        self._record(name)
        return insights.described(self._histories[request.region, name].insights, insight_id)

    def tag(self, request: Request, name: str) -> dict:
        tags = request.json()["tags"]
        require(tags and not any(key.startswith("aws:") for key in tags), "Invalid tags.", "BadRequestException")
        return self._set_tags(name, self._record(name)["tags"] | tags)

    def untag(self, request: Request, name: str) -> dict:
        tags = self._record(name)["tags"]
        return self._set_tags(name, {key: tags[key] for key in tags if key not in request.query["tagKeys"]})

    def _set_tags(self, name: str, tags: dict) -> dict:
        require(len(tags) <= 50, "Too many tags.", "BadRequestException")
        record = self._record(name)
        record["tags"], eks._tags[record["arn"]] = tags, dict(tags)
        return {}


def install(emulator: Emulator) -> None:
    clusters = Clusters()
    emulator.route(lambda request: request.service == "eks", clusters.handle)
    emulator.route(lambda request: request.path.startswith(CONTROL), clusters.control)

    # MiniStack's IAM sees neither the resource of a tagging call nor the policy that is being attached.
    policy_arn: contextvars.ContextVar[str | None] = contextvars.ContextVar("policy_arn", default=None)

    @around(iam_actions, "extract_resource_arn")
    def resource_arn(original, service, method, path, headers, body, *rest):
        policy_arn.set(parse_qs(body.decode()).get("PolicyArn", [None])[0] if service == "iam" else None)
        if service == "eks" and path.startswith("/tags/"):
            return unquote(path.removeprefix("/tags/"))
        return original(service, method, path, headers, body, *rest)

    @around(iam_evaluator, "enforce")
    def enforce(original, access_key, action, *rest, **options):
        if action == "iam:AttachRolePolicy":
            options["service_context"] = {**(options.get("service_context") or {}), "iam:PolicyARN": policy_arn.get()}
        return original(access_key, action, *rest, **options)
