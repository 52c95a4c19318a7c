"""Where an identity's keys are kept: like its token, but never in the token's own slot.

An older `party` on the same home sends all that it finds in that slot to the relay.
"""

from __future__ import annotations

from pathlib import Path

from relay.proofs.keys import Keys
from runner import files
from runner.identity import tokens

# The file is there either way, so that a keyring that fails is never taken for having no keys.
_IN_KEYRING = "keyring"


class KeyStore:
    def __init__(self, folder: Path, tokens_folder: Path) -> None:
        self.folder = folder
        self._tokens = tokens_folder

    def fetch(self, slot: str, whose: str) -> Keys | None:
        text = self._read(slot)
        if text == _IN_KEYRING:
            text = tokens.fetch(self._tokens, _entry(slot), whose)
        return Keys.decode(text) if text else None

    def store(self, slot: str, keys: Keys) -> None:
        text = keys.encode()
        if not tokens.in_file(self._tokens, slot) and tokens.keyring_takes(_entry(slot), text):
            text = _IN_KEYRING
        files.replace(self.folder / slot, text.encode())

    def move_to_file(self, slot: str, whose: str) -> None:
        if self._read(slot) == _IN_KEYRING and (keys := self.fetch(slot, whose)):
            files.replace(self.folder / slot, keys.encode().encode())
            tokens.erase_from_keyring(_entry(slot))

    def erase(self, slot: str) -> None:
        if self._read(slot) == _IN_KEYRING:
            tokens.erase_from_keyring(_entry(slot))
        (self.folder / slot).unlink(missing_ok=True)

    def _read(self, slot: str) -> str:
        try:
            return (self.folder / slot).read_text("utf-8-sig", "replace").strip()
        except FileNotFoundError:
            return ""
        except OSError as error:
            raise files.unusable(self.folder / slot, error) from None


def _entry(slot: str) -> str:
    return f"{slot}-key"
