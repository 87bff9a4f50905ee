"""`make demo`: deploys, updates and deletes add-ons on the test bed, and checks each step with real Helm."""

import argparse
import os
import shutil
import subprocess
import sys
import textwrap
import time

from bed import lifecycle, paths
from bed.aws import Aws
from bed.provider import Provider
from bed.scenario import REAL, SAMPLE, Deployment
from bed.stacks import Stacks
from bed.state import Bed


class Narrator:
    def __init__(self) -> None:
        self._started = time.monotonic()
        self._bold = "\033[1m{}\033[0m" if sys.stdout.isatty() and not os.environ.get("NO_COLOR") else "{}"

    def step(self, title: str) -> None:
        print("\n" + self._bold.format(f"==> {title}"), flush=True)

    def say(self, text: str) -> None:
        line = f"{time.monotonic() - self._started:5.0f} s  {text}"
        print(line[: shutil.get_terminal_size((120, 0)).columns], flush=True)

    def row(self, name: str, row: dict) -> None:
        if row["status"] != "pending":
            message = row.get("message", "").partition("\n")[0]
            self.say(f"{name:<29} {row['status']:<12} {message}".rstrip())

    def status(self, deployment: Deployment) -> None:
        print("\n$ gco addons status", flush=True)
        # Straight to our own output, so that it sees the terminal.
        subprocess.run([deployment.gco.path, "addons", "status"], env=deployment.gco.env, check=True)
        releases = ", ".join(f"{name} (revision {revision})" for name, revision in deployment.revisions().items())
        print("\n" + textwrap.fill(f"Helm lists as deployed: {releases}.", 80, break_on_hyphens=False), flush=True)


def create(bed: Bed, narrator: Narrator) -> Deployment:
    narrator.say(f"Kubernetes at {bed.api_url}, AWS at {bed.aws_url}")
    stacks = Stacks(bed, Aws(bed))
    narrator.step("sam deploy: the functions, roles and state machines")
    provider = Provider(stacks)
    narrator.say(f"{provider.stack_name} is {provider.stack.status()}")

    deployment = Deployment(REAL if bed.corpus else SAMPLE, stacks, provider, narrator.row)
    narrator.step(f"Create {bed.addons_stack}: {len(deployment.enabled)} charts, manifests and a Gateway")
    deployment.create()
    narrator.status(deployment)
    return deployment


def update_and_delete(deployment: Deployment, narrator: Narrator) -> None:
    scenario = deployment.scenario
    narrator.step(f"Update: give {scenario.scaled} a second replica, and disable {scenario.dropped}")
    deployment.update()
    narrator.status(deployment)

    narrator.step("Delete")
    deployment.delete()
    narrator.say("No release, load balancer or SSM parameter is left.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keep", action="store_true", help="stop after the first convergence, and leave the bed up")
    keep, corpus = parser.parse_args().keep, paths.chart_corpus()
    narrator = Narrator()
    narrator.step("Start the test bed: a Kubernetes control plane and an AWS emulator")
    if keep:
        with lifecycle.keepable(corpus=corpus) as supervisor:
            create(supervisor.bed, narrator)
            supervisor.keep()
        narrator.step("The test bed is still running")
        print("  . .local/env\n  gco addons status\n  helm list -A\n  make down")
    else:
        with lifecycle.fresh(corpus=corpus) as bed:
            update_and_delete(create(bed, narrator), narrator)
        narrator.step("Done. `make demo KEEP=1` leaves a cluster to look around in.")


if __name__ == "__main__":
    try:
        main()
    except (AssertionError, FileNotFoundError, TimeoutError, lifecycle.BedError) as error:
        sys.exit(f"\nerror: {error}\nThe test bed's logs are under {paths.LOCAL}.")
    except KeyboardInterrupt:
        sys.exit(130)
