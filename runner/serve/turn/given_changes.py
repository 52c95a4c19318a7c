"""The changes that others have made in a thread, as patch files for a turn."""

from relay.actions import Action, changes
from relay.errors import Refusal
from relay.proofs.keys import Keys
from relay.protocol.events import Job


def fetch(job: Job, keys: Keys | None) -> Action[list[tuple[str, bytes]]]:
    """Each with a file name. One that cannot be had holds up no work."""
    found = []
    for one in job.changes:
        # Whatever the relay offers, the owner's secrets are opened only for the owner's requests.
        if one.sealed and not job.own:
            continue
        try:
            patch = yield from changes.download(keys, one)
        except Refusal as refusal:
            if refusal.is_temporary:
                raise
        else:
            found.append((f"change-{one.seq}-{one.to.partition('@')[0]}.patch", patch.data))
    return found
