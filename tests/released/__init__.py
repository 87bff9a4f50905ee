"""What users of the released commit rely on: samples of what it stored, and the names that it accepts and prints.

`scripts/record-released` writes `recorded/` again, with that commit's binaries.
"""

from pathlib import Path

from bed import paths

HERE = Path(__file__).parent
# scripts/build-released fills these. `make test` needs neither.
TREE = paths.ROOT / "target/released/tree"
BINARIES = paths.ROOT / "target/released/debug"
