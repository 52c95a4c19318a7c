"""Run the relay and real runners under faults, then audit. Exits 1 if a guarantee broke."""

import argparse
import asyncio
import json
import shutil
import sys
import tempfile
from pathlib import Path

from tests.chaos import audit
from tests.chaos.storm import Storm

parser = argparse.ArgumentParser("python -m tests.chaos", description=__doc__)
for flag, default in {"seed": 1, "runners": 8, "requests": 5000, "faults": 200}.items():
    parser.add_argument(f"--{flag}", type=int, default=default, help="default: %(default)s")
parser.add_argument(
    "--models",
    nargs="*",
    default=["claude", "codex"],
    help="real CLIs that run beside the commands, on the mock; default: both",
)
parser.add_argument(
    "--patience", type=float, default=180, help="seconds that open work gets after the last fault"
)
root = Path(tempfile.mkdtemp(prefix="chaos-"))
evidence = asyncio.run(Storm(root, **vars(parser.parse_args())).run())
print(json.dumps(audit.summary(evidence), indent=2))
if broken := audit.violations(evidence):
    sys.exit("\n".join([*broken[:50], f"{len(broken)} violations. The logs are in {root}."]))
shutil.rmtree(root)
print("The audit found nothing.")
