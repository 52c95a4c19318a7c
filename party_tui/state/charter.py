"""Editing a charter so that no text is lost, not even to someone else's edit."""

from difflib import SequenceMatcher

from party_tui.state.drafts import Draft
from party_tui.state.store import RoomStore
from relay.errors import Refusal
from relay.protocol.channels import GetCharter, SetCharter
from relay.protocol.model import Charter

MINE, BETWEEN, THEIRS = "<<<<<<< yours", "=======", ">>>>>>> saved meanwhile"


class CharterEdit:
    """Until it is saved, it is a draft on disk."""

    def __init__(self, store: RoomStore, charter: Charter) -> None:
        self.charter = charter
        self._store = store
        self._name = f"charter of {charter.channel}"
        draft = store.drafts.get(self._name)
        self.text = draft.text or charter.body
        self._revision = charter.revision if draft.revision is None else draft.revision

    @property
    def is_saved(self) -> bool:
        return self.text == self.charter.body

    def keep(self, text: str) -> None:
        self.text = text
        draft = Draft() if self.is_saved else Draft(text, revision=self._revision)
        self._store.keep_draft(self._name, draft)

    async def save(self) -> None:
        """After a conflict, `text` holds both versions. What is typed meanwhile stays unsaved."""
        client, channel, sent = self._store.client, self.charter.channel, self.text
        if MINE in self.text or THEIRS in self.text:
            raise Refusal("usage", "Choose between the versions, and delete the lines around them.")
        self._store.require_relay()
        try:
            # A long stay in $EDITOR drops the connection. The revision makes resending safe.
            self.charter = await client.call(SetCharter(channel, sent, self._revision))
        except Refusal as refusal:
            if refusal.code != "charter_conflict":
                raise
            self.charter = await client.call(GetCharter(channel))
            self._revision = self.charter.revision
            self.keep(with_conflicts(self.text, self.charter.body))
            raise Refusal(
                refusal.code,
                "Someone saved the charter meanwhile. Both versions are here, between "
                "<<<<<<< and >>>>>>>: keep what should stay, and save again.",
            ) from None
        self._revision = self.charter.revision
        self.keep(self.charter.body if self.text == sent else self.text)


def with_conflicts(mine: str, theirs: str) -> str:
    """The lines that both have, and each difference between conflict markers."""
    a, b = mine.splitlines(), theirs.splitlines()
    lines: list[str] = []
    for tag, a_start, a_end, b_start, b_end in SequenceMatcher(None, a, b).get_opcodes():
        if tag == "equal":
            lines += a[a_start:a_end]
        else:
            lines += [MINE, *a[a_start:a_end], BETWEEN, *b[b_start:b_end], THEIRS]
    return "\n".join(lines) + "\n"
