"""Asks for consent, runs the steps, cleans up and reports. scripts/acceptance starts it, and lists its settings."""

import argparse
import os
import re
import secrets
import signal
import sys
import textwrap
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import account
from acceptance_site import Site, wait_for
from acceptance_steps import Steps
from account import PROVIDER_TEMPLATE, ROOT, Account, Failure

# Others, such as NamePrefix or DriftProjectName, could lead to an existing deployment.
ALLOWED_PARAMETERS = ("SubnetIds", "SecurityGroupIds")
INTERRUPTS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
NAME = re.compile(r"gco-test-[0-9a-f]{8}")

PLAN = """\
This makes the following in account {site.aws.id}, region {site.aws.region}, and then removes it all:

  Stack {site.provider}: functions, state machines, IAM roles, logs and a bucket
  Stack {site.addons}, and SSM parameters under /{site.name}/
  Bucket {site.bucket}, for SAM's uploads
  On the cluster {cluster}:
    access entries that make those roles administrators
    the namespace {site.name}, with a ConfigMap and Secrets but no pod
    gco's records of the project {site.name}, in kube-system

If this command is killed, remove the rest with: {remove}
"""


@dataclass
class Result:
    step: Callable[[], None]
    outcome: str = "skipped"
    seconds: float = 0
    cause: str = ""

    @property
    def name(self) -> str:
        return self.step.__name__.replace("_", " ")


def say(text: str) -> None:
    # Ctrl-C ends a `| tee` too, and a terminal may close. Neither may stop the clean-up.
    with suppress(OSError):
        os.write(sys.stdout.fileno(), f"{text}\n".encode())


class Run:
    def __init__(self, site: Site, for_provider: dict[str, str]):
        self._site, self._steps = site, Steps(site, for_provider)
        self._started = time.gmtime()
        self._trial = [Result(step) for step in self._steps.all()]
        self._ending = [Result(self.clean_up), Result(self.nothing_left)]

    def clean_up(self) -> None:
        """Both stacks, the bucket and the project's records are removed."""
        if errors := self._site.remove():
            raise Failure("\n".join(errors))

    def nothing_left(self) -> None:
        """Neither AWS nor the cluster lists anything with the run's name."""
        # Lists lag behind deletes.
        with suppress(Failure):
            wait_for(lambda: not self._site.left(), "the lists", 90)
        if left := self._site.left():
            raise Failure("\n".join([*left, f"Remove these with: {removal(self._site)}"]))

    def play(self) -> None:
        def interrupt(*_: object) -> None:
            hold_interrupts()
            raise KeyboardInterrupt

        try:
            for number in INTERRUPTS:
                signal.signal(number, interrupt)
            for result in self._trial:
                if not self._attempt(result):
                    break
            hold_interrupts()
        except KeyboardInterrupt:
            say("Interrupted")
        self.end()

    def end(self) -> bool:
        passed = [self._attempt(result) for result in self._ending]
        return all(passed)

    def _attempt(self, result: Result) -> bool:
        started, result.outcome = time.monotonic(), "interrupted"
        try:
            say(f"==> {result.name}: {result.step.__doc__}")
            result.step()
            result.outcome = "passed"
        except Exception as error:
            cause = str(error) if isinstance(error, Failure) else f"{type(error).__name__}: {error}"
            result.outcome, result.cause = "failed", self._shareable(cause)
        finally:
            result.seconds = time.monotonic() - started
        say(f"    {result.outcome} in {result.seconds:.0f} s\n{textwrap.indent(result.cause, '    ')}".rstrip())
        return result.outcome == "passed"

    def _shareable(self, text: str) -> str:
        """Without the secret, the account's id, any URL's signature, or control characters."""
        text = text.replace(self._steps.token, "***").replace(self._site.aws.id, "ACCOUNT")
        text = re.sub(r"(https?://[^\s?]+)\?\S+", r"\1", text)
        return "".join(each if each.isprintable() or each == "\n" else " " for each in text).strip()

    def passed(self) -> bool:
        return all(result.outcome == "passed" for result in self._trial + self._ending)

    def report(self, version: str) -> str:
        site, results = self._site, self._trial + self._ending
        lines = [
            f"# Acceptance run {site.name}: {'passed' if self.passed() else 'failed'}",
            "",
            f"{version}, Kubernetes {site.cluster['version']}, {site.aws.region}, "
            + time.strftime("%Y-%m-%d %H:%M UTC", self._started),
            "",
            "| Step | Result | Seconds | Checks that |",
            "|---|---|---|---|",
            *(f"| {each.name} | {each.outcome} | {each.seconds:.0f} | {each.step.__doc__} |" for each in results),
        ]
        for result in results:
            if result.cause:
                lines += ["", f"## {result.name}", "", textwrap.indent(result.cause, "    ")]
        return "\n".join([*lines, ""])


def hold_interrupts() -> None:
    for number in INTERRUPTS:
        signal.signal(number, lambda *_: say("Still cleaning up. Ctrl-\\ quits, and leaves the rest."))


def removal(site: Site) -> str:
    return f"AWS_REGION={site.aws.region} CLUSTER={site.cluster['name']} scripts/acceptance --remove {site.name}"


def check_access(site: Site) -> None:
    everything = {"spec": {"resourceAttributes": {"group": "*", "resource": "*", "verb": "*"}}}
    try:
        review = site.kube("/apis/authorization.k8s.io/v1/selfsubjectaccessreviews", "POST", everything)
        if not review["status"]["allowed"]:
            raise Failure("you are not an administrator of the cluster")
    except Failure as error:
        raise Failure(
            f"{error}. The run checks the cluster itself, so your identity needs an access entry with "
            "AmazonEKSClusterAdminPolicy, and this machine a route to the endpoint"
        ) from error


def ask() -> None:
    if os.environ.get("YES") == "1":
        return
    if not sys.stdin.isatty():
        raise Failure("there is no terminal to ask on, so nothing was changed; give consent with YES=1")
    with suppress(EOFError):
        if input("Go ahead? [y/N] ").strip().lower() in ("y", "yes"):
            return
    raise Failure("nothing was changed")


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/acceptance", description="Its first lines list the settings.")
    parser.add_argument("--check", action="store_true", help="only check the settings and the cluster")
    parser.add_argument("--remove", metavar="NAME", help="only remove what the run of this name left")
    options = parser.parse_args()
    name = f"gco-test-{secrets.token_hex(4)}" if options.remove is None else options.remove
    if not NAME.fullmatch(name):
        raise Failure("--remove takes the name of an acceptance run, such as gco-test-0123abcd")
    given = account.parameters_in("PROVIDER_PARAMS", PROVIDER_TEMPLATE)
    if others := [key for key in given if key not in ALLOWED_PARAMETERS]:
        raise Failure(f"PROVIDER_PARAMS: leave out {', '.join(others)}; this takes {' and '.join(ALLOWED_PARAMETERS)}")

    aws, cluster = Account(), os.environ["CLUSTER"]
    for_provider = {"ClusterName": cluster, **given}
    site = Site(aws, aws.cluster(cluster) if options.remove else aws.check_cluster(cluster, for_provider), name)
    check_access(site)
    run = Run(site, for_provider)
    if options.remove:
        say("\n  ".join([f"In account {aws.id}, region {aws.region}, this removes:", *(site.left() or ["nothing"])]))
        ask()
        return 0 if run.end() else 1
    # This also shows, before anything is made, that the user may list all that the last step does.
    if taken := site.left():
        raise Failure(f"{taken[0]} exists already; run this again, for another name")
    if options.check:
        return 0

    account.check_release()
    version = aws.gco("--version").stdout.strip()
    report = Path(os.environ.get("REPORT") or ROOT / f".local/{name}.md")
    say(PLAN.format(site=site, cluster=cluster, remove=removal(site)))
    ask()
    report.parent.mkdir(parents=True, exist_ok=True)
    # Find out now if it cannot be written.
    report.write_text(run.report(version))
    run.play()
    report.write_text(run.report(version))
    say(f"\nThe run {'passed' if run.passed() else 'failed'}. Its report is {report}")
    return 0 if run.passed() else 1


if __name__ == "__main__":
    account.run(main)
