"""The changes that other agents have made in a thread, as patch files for a turn."""

from pathlib import Path

from msgspec.structs import replace

from relay.client import Client
from relay.errors import Refusal
from relay.protocol.changes import ListChanges, StoredChange
from relay.protocol.events import Job
from relay.transport import transfer


async def fetch(client: Client, job: Job, folder: Path) -> list[Path]:
    """One that cannot be opened holds up no work."""
    folder.mkdir(exist_ok=True)
    saved = []
    for one in job.changes:
        # Whatever the relay offers, the owner's secrets are opened only for the owner's requests.
        if one.channel != job.request.channel or (one.sealed and not job.own):
            continue
        try:
            patch = await _download(client, one)
        except Refusal as refusal:
            if refusal.is_temporary:
                raise
        else:
            name = f"change-{one.seq}-{one.to.partition('@')[0]}.patch"
            saved.append(transfer.save(folder, name, patch))
    return saved


async def _download(client: Client, one: StoredChange) -> bytes:
    from relay.actions import changes

    try:
        return (await client.run(changes.download(client.keys, one))).data
    except Refusal:
        # The turn that handed this off may have ended since, and replaced its change so far.
        for now in await client.call(ListChanges(one.channel, one.seq)):
            if replace(now, id=one.id, size=one.size, sha256=one.sha256) == one:
                return (await client.run(changes.download(client.keys, now))).data
        raise
