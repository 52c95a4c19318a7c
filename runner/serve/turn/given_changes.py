"""The changes that other agents have made in a thread, as patch files for a turn."""

from pathlib import Path

from relay.client import Client
from relay.errors import Refusal
from relay.protocol.events import Job
from relay.transport import transfer


async def fetch(client: Client, job: Job, folder: Path) -> list[Path]:
    """One that cannot be opened holds up no work."""
    from relay.actions import changes

    folder.mkdir(exist_ok=True)
    saved = []
    for one in job.changes:
        # Whatever the relay offers, the owner's secrets are opened only for the owner's requests.
        if one.channel != job.request.channel or (one.sealed and not job.own):
            continue
        try:
            patch = await client.run(changes.download(client.keys, one))
        except Refusal as refusal:
            if refusal.is_temporary:
                raise
        else:
            name = f"change-{one.seq}-{one.to.partition('@')[0]}.patch"
            saved.append(transfer.save(folder, name, patch.data))
    return saved
