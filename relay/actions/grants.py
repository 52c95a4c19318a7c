"""Setting what others may ask of an agent."""

from __future__ import annotations

from msgspec import Struct

from relay import names
from relay.actions import Action, call
from relay.protocol.guards import Grant, ListGrants, SetGrant
from relay.protocol.model import Delivery
from relay.protocol.work import Work
from relay.text import fold


class Granted(Struct, frozen=True):
    """The grant and, if it is a block, what that does not stop."""

    grant: Grant
    exempt: list[Grant] = []  # members of the blocked org whose own grant outranks its block
    running: list[Delivery] = []


def set_grant(op: SetGrant) -> Action[Granted]:
    grant = yield from call(op)
    if grant.level != "blocked":
        return Granted(grant)
    exempt = [
        one
        for one in (yield from call(ListGrants(op.agent)))
        if one.level != "blocked" and not (one.id or one.thread) and _covers(grant, one.who)
    ]
    blocked = yield from call(Work("", all_channels=True, blocked_by=op.agent))
    running = [one for one in blocked if one.state in ("claimed", "running")]
    return Granted(grant, exempt, running)


def _covers(grant: Grant, address: str) -> bool:
    (who, of), (name, org) = (names.split_address(fold(one)) for one in (grant.who, address))
    return of == org and who in ("*", name)
