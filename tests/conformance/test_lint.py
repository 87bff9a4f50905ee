"""`gco helm lint` passes and fails the same real charts as `helm lint`."""


def test_lint_agrees_with_helm(chart_corpus, offline_gco, offline_helm):
    archives = sorted(chart_corpus.glob("*/*.tgz"))
    assert archives
    ours = {path.name: offline_gco("helm", "lint", path, check=False).returncode for path in archives}
    assert ours == {path.name: offline_helm("lint", path, check=False).returncode for path in archives}
