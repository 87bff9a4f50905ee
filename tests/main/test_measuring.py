"""A benchmark's exit code says whether it met its targets."""

import subprocess
import sys

import pytest

from bed import paths


@pytest.mark.parametrize(("gain", "code", "errors"), [(8, 0, ""), (7.9, 1, "missed: Faster\n")])
def test_a_missed_target_fails_the_benchmark_after_every_figure_is_printed(gain, code, errors):
    script = f"import measuring as m; m.run(lambda: (m.report_gain('Faster', {gain}, 8), m.report_growth('work', 9)))"
    done = subprocess.run([sys.executable, "-c", script], cwd=paths.ROOT / "tests", capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (code, errors)
    assert "Ten times the work" in done.stdout
