"""What a harness starts for a served turn."""

import sys

from relay.errors import Refusal
from runner.mcp.actor import Actor
from runner.mcp.server import Server

try:
    Server(Actor()).run()
except Refusal as refusal:
    from relay.advice.shell import SHELL

    print(f"party: {SHELL.explain(refusal)}", file=sys.stderr)
    sys.exit(refusal.exit_status)
