"""A front and its worker: one process serves both, each under an identity of its own.

The front takes one turn at a time and only reads, so it stays free to talk. Its worker has the
slots, and a worktree for each thread. `relay.server.work.workers` is the relay's side.
"""

from hashlib import sha256

from msgspec.structs import replace

from relay.client import Client
from relay.proofs.keys import join_token, split_token
from relay.protocol.serving import AddWorker
from runner.serve.settings import Settings


async def enrol(front: Client, token: str) -> str:
    """The worker's token. The same at each start, so a runner that is leaving keeps its own."""
    secret, keys = split_token(token)
    secret = "pty_" + sha256(f"worker of {secret}".encode()).hexdigest()[:40]
    await front.call(AddWorker(secret))
    return join_token(secret, keys)


def worker_settings(settings: Settings) -> Settings:
    return replace(settings, workers=0, worktree=True)


def front_settings(settings: Settings, *, sandboxed: bool) -> Settings:
    access = "read-only" if sandboxed else settings.harness.access
    return replace(settings, harness=replace(settings.harness, access=access), worktree=False)
