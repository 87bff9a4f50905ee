"""Deploys the provider stack and the add-ons stack. scripts/deploy starts it, and lists its settings."""

import argparse
import os
import sys

import account
from account import ADDONS_TEMPLATE, PROVIDER_TEMPLATE, RELEASE, Account, Failure, Json, outputs


def deployed(aws: Account, name: str) -> Json | None:
    stack = aws.stack(name)
    if stack and stack["StackStatus"] in ("ROLLBACK_COMPLETE", "ROLLBACK_FAILED"):
        raise Failure(f"the first create of {name} failed; run: sam delete --stack-name {name} --region {aws.region}")
    # Such a stack holds only a change set that was never executed.
    return None if stack and stack["StackStatus"] == "REVIEW_IN_PROGRESS" else stack


def parameters(stack: Json | None) -> dict[str, str]:
    return {each["ParameterKey"]: each["ParameterValue"] for each in (stack or {}).get("Parameters", [])}


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/deploy", description="Its first lines list the settings.")
    parser.add_argument("--check", action="store_true", help="only check the settings and the cluster")
    only_check = parser.parse_args().check
    cluster, folder, enabled = (os.environ.get(name, "") for name in ("CLUSTER", "BUNDLE", "ENABLED_CHARTS"))
    provider = os.environ.get("PROVIDER_STACK") or "gco-provider"
    addons = os.environ.get("ADDONS_STACK") or "gco-addons"
    for_provider = {"ClusterName": cluster, **account.parameters_in("PROVIDER_PARAMS", PROVIDER_TEMPLATE)}
    for_addons = account.parameters_in("ADDONS_PARAMS", ADDONS_TEMPLATE)

    aws = Account()
    print(f"Account {aws.id}, region {aws.region}, cluster {cluster}: the stacks {provider} and {addons}", flush=True)
    earlier, is_new = parameters(deployed(aws, provider)), not deployed(aws, addons)
    # The provider's access entries would move to the new cluster, and the old one's add-ons could never be removed.
    if (served := earlier.get("ClusterName")) and served != cluster:
        raise Failure(
            f"the stack {provider} serves the cluster {served}; "
            f"for {cluster}, set PROVIDER_STACK, ADDONS_STACK and a ProjectName of its own"
        )
    if not account.unless("AccessDeniedException", aws.check_cluster, name=cluster, provider=earlier | for_provider):
        print("warning: without eks:DescribeCluster, the cluster's settings are not checked", file=sys.stderr)
    if only_check:
        return 0

    account.check_release()
    architecture = (RELEASE / "ARCHITECTURE").read_text().strip()
    # Even the shipped files go as a bundle: its name changes with them, and that starts a run.
    pack = ("addons", "bundle", folder or str(RELEASE))
    print(aws.gco(*pack).stderr, end="", file=sys.stderr)
    aws.sam_deploy(provider, PROVIDER_TEMPLATE, {"Architecture": architecture, **for_provider})
    bundle = aws.gco(*pack, "--upload", f"s3://{outputs(aws.stack(provider))['StateBucket']}").stdout.strip()

    fixed = {"ClusterName": cluster, "ProviderStack": provider, "Bundle": bundle}
    # A new stack of the shipped catalog installs only what was asked for. An existing stack keeps its choice.
    if enabled or (is_new and not folder):
        fixed["EnabledCharts"] = enabled or "[]"
    aws.sam_deploy(addons, ADDONS_TEMPLATE, fixed | for_addons)
    print(f"Deployed. Follow the run with: dist/{outputs(aws.stack(addons))['StatusCommand']} --watch")
    return 0


if __name__ == "__main__":
    account.run(main)
