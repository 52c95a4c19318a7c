"""`python -m relay`: the relay alone, as the on-demand local one is started."""

import argparse
import json
import sys

from relay.errors import Refusal
from relay.options import add_options
from relay.server.process.main import run

parser = argparse.ArgumentParser(prog="python -m relay")
add_options(parser)
args = parser.parse_args()
if not args.data:
    parser.error("--data is required")
try:
    run(args)
except Refusal as refusal:
    from relay.advice.shell import SHELL

    print(json.dumps({"error": refusal.code, "message": SHELL.explain(refusal)}), file=sys.stderr)
    sys.exit(refusal.exit_status)
