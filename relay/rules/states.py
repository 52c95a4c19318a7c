"""Groups of a delivery's states. `relay.server.work.transitions` has the moves between them."""

ENDS = frozenset({"replied", "acknowledged", "failed", "cancelled"})
STOPPED = ("failed", "cancelled")  # ended short of an answer
ACTIVE = ("claimed", "running")  # it takes up its agent
BEGUN = ("running", "uncertain")  # its turn may still be alive
IN_TURN = ("claimed", *BEGUN)
PARKED = ("waiting_owner", "waiting_agents")
