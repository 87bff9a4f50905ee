"""Turns `make deploy`'s settings into a `gco deploy`. scripts/deploy starts it, and lists them."""

import argparse
import os
import sys

import account
from account import ADDONS_TEMPLATE, PROVIDER_TEMPLATE, RELEASE, Account

# The parameters that `gco deploy` has options of their own for.
OPTIONS = {"ProjectName": "--project", "Environment": "--env"}


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/deploy", description="Its first lines list the settings.")
    parser.add_argument("--check", action="store_true", help="only check the settings, and that the cluster exists")
    only_check = parser.parse_args().check
    cluster, folder, enabled = (os.environ.get(name, "") for name in ("CLUSTER", "BUNDLE", "ENABLED_CHARTS"))
    provider = os.environ.get("PROVIDER_STACK") or "gco-provider"
    addons = os.environ.get("ADDONS_STACK") or "gco-addons"
    for_provider = {"ClusterName": cluster, **account.parameters_in("PROVIDER_PARAMS", PROVIDER_TEMPLATE)}
    for_addons = account.parameters_in("ADDONS_PARAMS", ADDONS_TEMPLATE)

    aws = Account()
    if only_check:
        print(f"Account {aws.id}, region {aws.region}, cluster {cluster}", flush=True)
        account.unless("AccessDeniedException", aws.cluster, name=cluster)
        return 0

    account.check_release()
    status = (aws.stack(addons) or {}).get("StackStatus")
    # A new stack of the shipped catalog installs only what was asked for. An existing stack keeps its choice.
    if enabled or (not folder and status in (None, "REVIEW_IN_PROGRESS", "ROLLBACK_COMPLETE")):
        for_addons.setdefault("EnabledCharts", enabled or "[]")
    command = ["deploy", f"--cluster={cluster}", f"--catalog={folder or RELEASE}", f"--release={RELEASE}"]
    command += [f"--provider-stack={provider}", f"--addons-stack={addons}"]
    command += [f"--provider-param={key}={value}" for key, value in for_provider.items()]
    for key, value in for_addons.items():
        command.append(f"{OPTIONS[key]}={value}" if key in OPTIONS and value else f"--param={key}={value}")
    # Pipelines that run `make deploy` have no terminal to answer on.
    if os.environ.get("YES") == "1" or not sys.stdin.isatty():
        command.append("--yes")
    return aws.gco(*command, check=False, capture=False).returncode


if __name__ == "__main__":
    account.run(main)
