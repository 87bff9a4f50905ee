"""The fenced blocks of README.md and docs/, and what the tests do with each."""

import re
import textwrap
from dataclasses import dataclass

import yaml

import templates
from bed import paths

FENCE = re.compile(r"^( *)```(\w*)\n(.*?)^\1```", re.MULTILINE | re.DOTALL)
WALK_THROUGH = "getting-started"

# Blocks that tests/e2e/test_examples.py or the page's own tests run: the page, and text that the block contains.
RUN = {
    "local install": ("README", "gco addons install --local"),
    "local plan": ("migrating", "gco addons plan --local"),
    "tarball": ("README", "./gco deploy"),
    "deploy and destroy": ("deploying", "gco destroy"),
    "shipped deploy": ("deploying", "ENABLED_CHARTS="),
    "own deploy": ("deploying", "export ADDONS_PARAMS"),
    "sam": ("deploying", "sam/template.yaml"),
    "quoting": ("deploying", "Charts='"),
    "team catalog": ("environments", "extends: staging"),
    "team commands": ("environments", "--all-envs"),
    "team stack": ("environments", "WebRole.Arn"),
    "helm script": ("helm-cli", "gco helm dependency build"),
    "named repository": ("sources", "gco helm repo add"),
    "cdk library": ("README", "gco.Cluster"),
    "cdk helper": ("cdk", "gco.KubectlProvider"),
    "cdk addons": ("cdk", "gco.Addons"),
    "cdk provider": ("cdk", "gco.Provider"),
    "cdk migration": ("cdk", "gco.Migration"),
    "cdk import": ("kubectl-provider", "fromKubectlProviderAttributes"),
    "cdk retain": ("kubectl-provider", "applyRemovalPolicy"),
}

# Blocks that are not run, and why. Their gco flags, make tasks and template parameters are still checked.
LISTED = {
    ("README", "make demo"): ".ci/run runs these tasks, and they run this test",
    ("README", "$ gco addons status"): "shows the demo's output",
    ("catalog", "--upload s3://STATE_BUCKET"): "has a placeholder; the SAM example uploads a bundle",
    ("cli", "$ gco addons status"): "shows the output for a project that is not printed",
    ("cli", "$ gco addons plan"): "shows the output for a project that is not printed",
    ("deploying", "export-credentials"): "needs the AWS CLI, which is not among the tools",
    ("deploying", "make acceptance"): "tests/e2e/test_acceptance.py runs its script",
    ("endpoint", '"registry_regions"'): "shows a record that gco writes",
    (WALK_THROUGH, "make demo KEEP=1"): "starts a test bed",
    (WALK_THROUGH, "make tools dist"): "builds what the tests run",
    ("history", "$ gco addons history"): "shows the output for runs that are not printed",
    ("history", "gco addons rollback 7"): "needs seven runs; tests/main/test_history.py rolls back in both ways",
    ("import", "-A --repo"): "names an example repository; tests/conformance/test_import_catalog.py runs the same",
    ("import", "--helmfile"): "needs a helmfile; tests/e2e/test_import_helmfile.py runs the same on the example's",
    ("kubernetes-upgrades", "$ gco clusters"): "shows the output for a cluster that is not printed",
    ("kubernetes-upgrades", "kubernetes_apis.py"): "needs clones of three Kubernetes repositories",
    ("lock", "gco addons outdated"): "needs a chart that gets newer versions; tests/main/test_lock.py runs the same",
    ("mirror", "--images ACCOUNT"): "has placeholders; tests/conformance/test_isolated_catalog.py does the same",
    ("platform", "templates/platform.yaml"): "needs a release build and the AWS CLI; the platform's tests deploy it",
    ("platform", "port-forward"): "needs a running Grafana, and no container runs on the test bed",
    ("pull-requests", "-o markdown"): "needs a fleet; tests/main/test_pull_request_plans.py makes such plans",
    ("safety", "$ gco addons status"): "shows the output for a project that is not printed",
    ("safety", "gco.io/delete-data=true"): "needs kept data; tests/main/test_safety_data.py covers the annotation",
    ("testing", "make build up"): "starts a test bed",
    ("testing", "def test_"): "is a sketch of a test",
}


@dataclass(frozen=True)
class Block:
    page: str
    line: int
    language: str
    text: str

    def __str__(self) -> str:
        return f"{self.page}.md:{self.line}"

    def matches(self, page: str, text: str) -> bool:
        return self.page == page and text in self.text

    @property
    def data(self) -> dict:
        found = yaml.load(self.text, templates.Loader) if self.language == "yaml" else None
        return found if isinstance(found, dict) else {}

    @property
    def use(self) -> str | None:
        """None for an example that no test knows."""
        if any(self.matches(*place) for place in RUN.values()):
            return "run"
        if any(self.matches(*place) for place in LISTED):
            return "listed"
        if self.language in ("sh", "console"):
            return "walk-through" if self.page == WALK_THROUGH else None
        if self.language in ("", "text"):
            return None if re.search(r"^(\$|gco|make|sam) ", self.text, re.MULTILINE) else "output"
        if not (data := self.data):
            return None
        if "charts" in data:
            return "catalog"
        if all(isinstance(value, dict) and "Type" in value for value in data.values()):
            return "resources"
        # The catalog's reader refuses a map that is no part of an entry.
        return "overrides" if list(data) == ["Charts"] else "entry"

    def commands(self) -> list[tuple[str, list[str]]]:
        """Each command of a console block with the lines printed under it, or a whole script with none."""
        if self.language != "console":
            return [(self.text, [])] if self.language == "sh" else []
        parts = re.split(r"^\$ ", self.text.replace("\\\n", ""), flags=re.MULTILINE)[1:]
        return [(command, printed) for command, *printed in (part.splitlines() for part in parts)]


def blocks(use: str | None = "any") -> list[Block]:
    found = [
        Block(path.stem, text.count("\n", 0, match.start()) + 1, match[2], textwrap.dedent(match[3]))
        for path in [paths.ROOT / "README.md", *sorted(paths.ROOT.glob("docs/*.md"))]
        for text in [path.read_text()]
        for match in FENCE.finditer(text)
    ]
    return [block for block in found if use in ("any", block.use)]


def text_of(name: str) -> str:
    [block] = [block for block in blocks() if block.matches(*RUN[name])]
    return block.text
