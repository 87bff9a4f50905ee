"""The steps of an acceptance run. Each one's docstring is its line in the report."""

import base64
import json
import secrets
from collections.abc import Callable
from typing import Any

from acceptance_site import Site, wait_for
from account import ADDONS_TEMPLATE, PROVIDER_TEMPLATE, RELEASE, ROOT, Failure, Json, outputs

PROJECT = ROOT / "scripts/acceptance-project"


def expect(what: str, actual: Any, wanted: Any) -> None:
    if actual != wanted:
        raise Failure(f"{what}: expected {wanted}, found {actual}")


class Steps:
    def __init__(self, site: Site, for_provider: dict[str, str]):
        self.token = secrets.token_hex(16)
        self._site, self._aws, self._for_provider = site, site.aws, for_provider
        self._token_name = f"/{site.name}/secrets/token"
        self._values: Json = {}
        self._parameters: dict[str, str] = {}
        self._uid = ""

    def all(self) -> list[Callable[[], None]]:
        return [self.provider, self.create, self.update, self.failure, self.redrive, self.rollback, self.delete]

    def provider(self) -> None:
        """SAM deploys the provider stack."""
        site, region = self._site, self._aws.region
        # S3 refuses to be told of its default region.
        place = {} if region == "us-east-1" else {"CreateBucketConfiguration": {"LocationConstraint": region}}
        self._aws.client("s3").create_bucket(Bucket=site.bucket, **place)
        parameters = {**self._for_provider, "SecretPrefix": f"{site.name}/secrets/"}
        flags = ("--no-resolve-s3", "--s3-bucket", site.bucket, "--no-progressbar")
        try:
            self._aws.sam_deploy(site.provider, PROVIDER_TEMPLATE, parameters, *flags)
        except Failure as error:
            raise Failure(f"{error}\n{site.causes(site.provider)}") from error

    def create(self) -> None:
        """A new add-ons stack installs the namespace and the chart."""
        site = self._site
        bucket = outputs(self._aws.stack(site.provider))["StateBucket"]
        self._parameters = {
            "ProviderStack": site.provider,
            "ClusterName": site.cluster["name"],
            "ProjectName": site.name,
            "Bundle": self._aws.gco("addons", "bundle", str(PROJECT), "--upload", f"s3://{bucket}").stdout.strip(),
            "ImageReplacements": json.dumps({"{{NAMESPACE}}": site.name}),
        }
        self._deploy("create_stack", "CREATE_COMPLETE", {"greeting": "created"})
        self._uid = self._object("configmaps").get("metadata", {}).get("uid", "")
        self._expect_healthy("created")

    def update(self) -> None:
        """A new value changes the ConfigMap in place."""
        self._deploy("update_stack", "UPDATE_COMPLETE", {"greeting": "updated"})
        self._expect_healthy("updated")

    def failure(self) -> None:
        """A reference to a missing secret fails the run, which names it and changes nothing."""
        self._values = {"greeting": "redriven", "token": f"((ssm:{self._token_name}))"}
        self._deploy("update_stack", "UPDATE_COMPLETE", self._values, wait=False)
        execution = self._ended_execution()
        expect("the execution", execution["status"], "FAILED")
        if self._token_name not in execution.get("cause", ""):
            raise Failure(f"the execution failed for another cause: {execution.get('cause')}")
        wait_for(lambda: self._rows().get("hello") == "failed", "the status to show the failure", 60)
        self._expect_greeting("updated")

    def redrive(self) -> None:
        """Once the secret exists, redriving that execution finishes the run."""
        # A SecureString would make the account's aws/ssm key, which cannot be deleted.
        self._aws.client("ssm").put_parameter(Name=self._token_name, Value=self.token, Type="String")
        self._aws.client("stepfunctions").redrive_execution(executionArn=self._execution_arn())
        execution = self._ended_execution(redrives=1)
        expect(f"the execution {execution.get('cause', '')}".strip(), execution["status"], "SUCCEEDED")
        self._expect_healthy("redriven")
        if self._object("secrets").get("data") != {"token": base64.b64encode(self.token.encode()).decode()}:
            raise Failure("the Secret does not hold the parameter's value")

    def rollback(self) -> None:
        """An update that changes the chart and adds a broken one rolls back to the earlier values."""
        before = self._revision()
        values = {**self._values, "greeting": "rolled back"}
        causes = self._deploy("update_stack", "UPDATE_ROLLBACK_COMPLETE", values, enabled="hello,broken")
        if "broken on purpose" not in causes:
            raise Failure(f"the stack rolled back for another cause:\n{causes}")
        # The rollback returns to properties that do not wait for their run.
        wait_for(lambda: self._revision() >= before + 2, "a revision for the update and one for its rollback", 300)
        self._expect_healthy("redriven")

    def delete(self) -> None:
        """Deleting the stack removes the release, the namespace and the status."""
        self._site.change(self._site.addons, "delete_stack", "DELETE_COMPLETE")
        expect("the namespace's status", self._site.kube(self._site.namespace).get("status"), None)
        wait_for(lambda: self._site.parameters() == [self._token_name], "the status to go", 60)

    def _deploy(self, operation: str, status: str, values: Json, enabled: str = "hello", wait: bool = True) -> str:
        place = {"namespace": self._site.name}
        parameters = self._parameters | {
            "EnabledCharts": enabled,
            "Charts": json.dumps({"hello": {**place, "values": values}, "broken": place}),
            "WaitForConvergence": json.dumps(wait),
        }
        listed = [{"ParameterKey": key, "ParameterValue": value} for key, value in parameters.items()]
        template = (RELEASE / ADDONS_TEMPLATE).read_text()
        return self._site.change(self._site.addons, operation, status, TemplateBody=template, Parameters=listed)

    def _execution_arn(self) -> str:
        return outputs(self._aws.stack(self._site.addons))["ExecutionArn"]

    def _ended_execution(self, redrives: int = 0) -> Json:
        def ended() -> Json | None:
            found: Json = self._aws.client("stepfunctions").describe_execution(executionArn=self._execution_arn())
            return found if found["status"] != "RUNNING" and found.get("redriveCount", 0) == redrives else None

        return wait_for(ended, "the execution to end")

    def _object(self, kind: str) -> Json:
        return self._site.kube(f"{self._site.namespace}/{kind}/hello")

    def _revision(self) -> int:
        records = self._site.kube(f"{self._site.namespace}/secrets?labelSelector=owner%3Dhelm,name%3Dhello")["items"]
        return max(int(record["metadata"]["labels"]["version"]) for record in records)

    def _rows(self) -> dict[str, str]:
        done = self._aws.gco("addons", "status", "--project", self._site.name, "-o", "json", check=False)
        return {row["name"]: row["status"] for row in json.loads(done.stdout or "[]")}

    def _expect_healthy(self, greeting: str) -> None:
        self._aws.gco("addons", "status", "--project", self._site.name, "--watch")
        self._expect_greeting(greeting)

    def _expect_greeting(self, greeting: str) -> None:
        found = self._object("configmaps")
        expect("the ConfigMap's data", found.get("data"), {"greeting": greeting})
        expect("the ConfigMap's UID", found["metadata"]["uid"], self._uid)
