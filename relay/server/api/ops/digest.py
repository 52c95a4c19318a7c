from __future__ import annotations

from relay import limits
from relay.protocol.digest import Digest, GetDigest, MarkLooked
from relay.rules.permissions import May
from relay.server.api.call import Call
from relay.server.api.operations import Operation
from relay.server.output import digests


@Operation(May.MEMBER, channel="any")
def get_digest(call: Call, op: GetDigest) -> Digest:
    since = op.since
    if since is None:
        since = call.store.value("looked", call.me.id) or call.room.now() - limits.DAY
    return digests.digest_of(call.viewer, call.channels, since)


@Operation(May.MEMBER, needs_receipt=lambda reply: False)
def mark_looked(call: Call, op: MarkLooked) -> None:
    now = call.room.now()
    call.store.write("mark_looked", call.me.id, now if op.until is None else min(op.until, now))
