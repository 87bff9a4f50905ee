"""`gco helm lint` passes and fails the same real charts as `helm lint`."""

from rendering import sampled_charts


def test_lint_agrees_with_helm(chart_corpus, offline_gco, offline_helm):
    archives = [case.arguments[2] for case in sampled_charts(chart_corpus)]
    ours = {path: offline_gco("helm", "lint", path, check=False).returncode for path in archives}
    assert ours == {path: offline_helm("lint", path, check=False).returncode for path in archives}
