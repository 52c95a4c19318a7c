"""Making forgeries, and seeing what came of them."""

import time

from relay.proofs import claims
from relay.proofs.claims import Claim
from relay.protocol.decisions import ListDecisions
from tests.serve.machines import request

COUNT = "echo ran >> runs"


def runs(machine):
    path = machine.workspace / "runs"
    return len(path.read_text().splitlines()) if path.exists() else 0


def refused(ending, why=""):
    return ending["op"] == "refer" and why in ending["why"]


def asking(job, **changes):
    return job | {"request": job["request"] | changes}


def forged_by(keys, **claim):
    """The best that someone can do who holds these keys."""
    made = Claim(nonce="1", at=time.time(), channel="general", **claim)
    return claims.write(made, [keys.secret, keys.shared])


async def withheld(liar, sender, text, to="bob", **options):
    """A true job that its runner has not seen."""
    liar.withhold = True
    seq = await request(sender, text, to, **options)
    while (job := await liar.next_job(to))["request"]["seq"] != seq:
        pass
    return job


async def pending(ann):
    (decision,) = await ann.until(ListDecisions(), bool)
    return decision
