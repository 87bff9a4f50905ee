"""The shipped Gateway objects, judged by an API server that has the real CRDs."""

import re

import yaml

from bed import lifecycle, paths
from bed.commands import Command

PLACEHOLDER = re.compile(r"\{\{([A-Z0-9_]+)\}\}")
GATEWAY = {"GATEWAY_NAME": "edge", "BACKEND_TLS_CERTIFICATE_ARN": "arn:aws:acm:us-east-1:111122223333:certificate/a"}
IMAGES = {f"{service}_IMAGE": "image:1" for service in ("HEALTH_MONITOR", "INFERENCE_PROXY", "MANIFEST_PROCESSOR")}


def filled(file, values):
    text = (paths.ROOT / "manifests" / file).read_text()
    assert set(PLACEHOLDER.findall(text)) == set(values)
    return PLACEHOLDER.sub(lambda found: values[found[1]], text)


def test_the_gateway_and_its_routes_pass_strict_validation(chart_corpus):
    documents = [filled("post-helm-gateway.yaml", GATEWAY), filled("post-helm-routes.yaml", GATEWAY | IMAGES)]
    # A cluster of its own, because the catalog's run installs these CRDs in the shared one.
    with lifecycle.fresh(aws=False) as bed:
        kubectl = Command("kubectl", bed)
        for bundle in sorted((chart_corpus / "crds").glob("*gateway*.yaml")):
            kubectl("apply", "--server-side", "-f", bundle)
        kubectl("wait", "crd", "--all", "--for=condition=Established", "--timeout=120s")
        kubectl("create", "namespace", "gco-system")
        done = kubectl("create", "--validate=strict", "-o", "name", "-f", "-", input="---\n".join(documents))
    assert len(done.stdout.split()) == len(list(yaml.safe_load_all("---\n".join(documents)))) == 5
    assert not done.stderr
