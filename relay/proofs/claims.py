"""The format of a proof, and the digests that it is about. Both ends use these.

A proof is a claim, as one line of JSON, and then a line of tags over exactly those bytes.
"""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import msgspec
from msgspec import Struct

from relay import kept
from relay.proofs.keys import has_tag, tag
from relay.protocol.model import Attachment, Message

# Subjects of rules that are no member's id and no `*@ORG`.
OWN = "own"  # the owner and, unless `own:ID` says otherwise, the owner's agents
NAME = "name:"  # and the agent's former name
KEEP = kept.SUBJECT  # and the digest of a kept approval, which may hold a secret
SETTING = "set:"  # and its name
STANDING = "always"

Subjects = tuple[str, ...]  # those whose grants cover one member, the nearest first


class Terms(Struct, frozen=True, omit_defaults=True):
    """What a runner verified about a turn. The turn's key proves nothing without them.

    `chain` has the ids of the requests that led here, this turn's last. `run` is new for each
    attempt. `behind` is whoever stands behind it besides the owner, its own agent included.
    `for_another`: one of those began the chain, and so may read its changes.
    """

    channel: str
    chain: tuple[str, ...]
    run: str
    level: str
    behind: tuple[Subjects, ...] = ()
    for_another: bool = False


class Claim(Struct, kw_only=True, omit_defaults=True):
    """`kind` is message, question, decision, retry or rule. `agent` is the id of one that made it.

    `to` is whom it may start or bind, as the sender named them. `text` is the digest of what is
    posted, `about` that of what is decided or retried, and `re` has the ids of what it answers.
    `value` is given to each of the `subjects`, within `scope`. `terms` are a turn's, as JSON.
    """

    kind: str
    nonce: str = ""
    at: float = 0
    by_owner: bool = False
    agent: str = ""
    channel: str = ""
    seq: int | None = None
    to: list[str] = []
    text: str = ""
    about: str = ""
    re: list[str] = []
    subjects: list[str] = []
    value: str = ""
    scope: str = ""
    terms: str = ""


class Proof(NamedTuple):
    """As it was read: nothing in it counts until `is_under` has said so."""

    claim: Claim
    line: str
    tags: list[str]

    @property
    def id(self) -> str:
        return digest(self.line)

    @property
    def terms(self) -> Terms | None:
        return _decode_terms(self.claim.terms) if self.claim.terms else None

    def is_under(self, key: bytes) -> bool:
        return has_tag(key, self.line, self.tags)


_encode = msgspec.json.Encoder().encode
_decode_claim = msgspec.json.Decoder(Claim).decode
_decode_terms = msgspec.json.Decoder(Terms).decode


def write(claim: Claim, keys: Iterable[bytes]) -> str:
    line = _encode(claim).decode()
    return f"{line}\n{' '.join(tag(key, line) for key in keys if key)}"


def read(proof: str | None) -> Proof | None:
    line, _, tags = (proof or "").partition("\n")
    try:
        read = Proof(_decode_claim(line), line, tags.split()) if line else None
        return read if read and (not read.claim.terms or read.terms) else None
    except (ValueError, RecursionError):
        return None


def digest(*parts: object) -> str:
    return hashlib.sha256(_encode(parts)).hexdigest()[:40]


def file_mark(file: Attachment) -> str:
    return digest(file.name, file.sha256)


def text_digest(body: str, subject: str | None = None, marks: Sequence[str] = ()) -> str:
    return digest(subject or "", body, marks)


def message_digest(message: Message) -> str:
    return text_digest(message.body, message.subject, list(map(file_mark, message.attachments)))


def is_own(subject: str) -> bool:
    return subject.partition(":")[0] == OWN


def own_agent(member: str) -> Subjects:
    return f"{OWN}:{member}", OWN


def kept_subject(rule: str) -> str:
    return KEEP + digest(rule)


def thread_scope(thread: int) -> str:
    return f"thread:{thread}"
