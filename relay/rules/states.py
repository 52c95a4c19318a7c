"""The moves that a delivery may make. The ledger makes no other."""

ENDS = frozenset({"replied", "acknowledged", "failed", "cancelled"})
STOPPED = ("failed", "cancelled")  # ended short of an answer
ACTIVE = ("claimed", "running")  # it takes up its agent
BEGUN = ("running", "uncertain")  # its turn may still be alive
IN_TURN = ("claimed", *BEGUN)
PARKED = ("waiting_owner", "waiting_agents")

MOVES: dict[str, frozenset[str]] = {
    # A live session takes work without a claim, and may answer straight from its inbox.
    "queued": ENDS | {"claimed", "running", "waiting_owner"},
    "claimed": ENDS | {"queued", "running"},
    "running": ENDS | {"queued", "uncertain", *PARKED},
    "uncertain": ENDS | {"queued", "running", *PARKED},
    "waiting_owner": frozenset({"queued", "waiting_agents", "failed", "cancelled"}),
    "waiting_agents": frozenset({"queued", "waiting_owner", "replied", "failed", "cancelled"}),
    # Besides a retry: a runner that was given up as lost may still come back, or be stopped.
    "failed": frozenset({"queued", "running", "cancelled"}),
    "cancelled": frozenset({"queued"}),
    # Mail that has been read may still be answered, marked unread or withdrawn.
    "acknowledged": frozenset({"queued", "replied", "cancelled"}),
    "replied": frozenset(),
}
