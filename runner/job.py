"""The job that this process is part of, if a runner started it."""

import os
from contextlib import suppress

import msgspec

from relay.errors import Refusal

_PATIENCE = 45  # less than a CLI gives a tool


class JobFile(msgspec.Struct, frozen=True):
    """What the file named by PARTY_JOB holds. `token` is good for this turn and channel only.

    `keys` prove only this turn's messages. An older `party` would send them as part of `token`.
    `hand_off` is a socket of the runner's, which is there only while it records a change.
    """

    url: str
    token: str
    channel: str
    seq: int
    workspace: str
    tier: str
    keys: str = ""
    hand_off: str = ""

    @property
    def whole_token(self) -> str:
        return f"{self.token} {self.keys}".strip()

    def __repr__(self) -> str:
        return f"JobFile(#{self.channel}, {self.seq})"  # a crash report prints its locals


def before_hand_off(turn: JobFile | None) -> None:
    """Wait until the relay has the turn's change so far, for whoever is about to be asked."""
    if turn and os.path.exists(turn.hand_off):
        import socket

        with suppress(OSError), socket.socket(socket.AF_UNIX) as runner:
            runner.settimeout(_PATIENCE)
            runner.connect(turn.hand_off)
            runner.recv(1)


def in_job() -> bool:
    return "PARTY_JOB" in os.environ


def refuse_in_job(doing: str) -> None:
    if in_job():
        raise Refusal(
            "forbidden",
            f"Inside a job party acts only as that job, and cannot {doing}. "
            "Name no other identity, or ask your owner to do this.",
        )


def current() -> JobFile | None:
    """None outside a job. Call it for each use: a model's process can outlive one turn."""
    path = os.environ.get("PARTY_JOB")
    if path is None:
        return None
    try:
        with open(path, "rb") as file:
            return msgspec.json.decode(file.read(), type=JobFile)
    except (OSError, msgspec.DecodeError):
        # Never fall back to this home's identities: the job would pass for its owner.
        raise Refusal(
            "forbidden",
            "This runs inside an agent's job, but cannot read the job's token: the turn has "
            "ended, or its sandbox hides the token. Use the party tools, or answer in your "
            "final text.",
        ) from None
