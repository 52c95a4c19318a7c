"""Where tokens are kept: the OS keyring or, without one that answers, a private file."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from relay.errors import Refusal, next_step
from runner import files

SERVICE = "party-tui"
# A locked keyring on a box with no screen waits for ever on a prompt that nobody sees.
STORE_SECONDS = 3
FETCH_SECONDS = 8


def keyring_wanted() -> bool:
    return os.environ.get("PARTY_KEYRING", "").strip().lower() not in {"off", "0", "no", "false"}


def keyring_takes(slot: str, token: str) -> bool:
    given_up = False

    def store(keyring: Any) -> Any:
        keyring.set_password(SERVICE, slot, token)
        # Some backends accept a secret and keep nothing.
        kept = None if given_up else keyring.get_password(SERVICE, slot)
        if given_up:
            keyring.delete_password(SERVICE, slot)
        return kept

    with suppress(TimeoutError):
        return _ask_keyring(store, STORE_SECONDS) == token
    given_up = True
    return False


def store(folder: Path, slot: str, token: str) -> None:
    if not keyring_takes(slot, token):
        files.replace(folder / slot, token.encode())


def in_file(folder: Path, slot: str) -> bool:
    return (folder / slot).exists()


def fetch(folder: Path, slot: str, whose: str) -> str:
    try:
        return (folder / slot).read_text("utf-8-sig", "replace").strip()
    except FileNotFoundError:
        pass
    except OSError as error:
        raise files.unusable(folder / slot, error) from None
    with suppress(TimeoutError):
        if token := _ask_keyring(lambda ring: ring.get_password(SERVICE, slot), FETCH_SECONDS):
            return token
    cause = "is locked or does not have it" if keyring_wanted() else "PARTY_KEYRING turns off"
    raise Refusal(
        "not_signed_in",
        f"The token of {whose} was put in the OS keyring, which {cause}. Fetch it once where "
        "the keyring is open, or join again with a new invite.",
        next_step("token_to_file"),
    )


def move_to_file(folder: Path, slot: str, whose: str) -> None:
    if not in_file(folder, slot):
        files.replace(folder / slot, fetch(folder, slot, whose).encode())
        erase_from_keyring(slot)


def erase(folder: Path, slot: str) -> bool:
    """From both places: a slow keyring may have taken a token that then went to a file too."""
    (folder / slot).unlink(missing_ok=True)
    return erase_from_keyring(slot)


def erase_from_keyring(slot: str) -> bool:
    """False if the keyring did not answer in time."""
    with suppress(TimeoutError):
        _ask_keyring(lambda keyring: keyring.delete_password(SERVICE, slot), FETCH_SECONDS)
        return True
    return False


def _someone_can_answer() -> bool:
    """The Keychain asks on the screen, as after a Python upgrade, and fails if there is none."""
    return sys.platform == "darwin" and os.isatty(2)


def _ask_keyring(question: Callable[[Any], str | None], seconds: float) -> str | None:
    """None when there is no keyring, or it fails. Raises `TimeoutError` if it does not answer."""
    if not keyring_wanted():
        return None
    import threading

    import keyring

    answers: list[str | None] = []

    def ask() -> None:
        # Each backend has exceptions of its own.
        with suppress(Exception):
            answers.append(question(keyring))

    thread = threading.Thread(target=ask, daemon=True)
    thread.start()
    thread.join(seconds)
    if thread.is_alive() and _someone_can_answer():
        print("Waiting for the Keychain. Answer its prompt, or press Ctrl+C.", file=sys.stderr)
        thread.join()
    if thread.is_alive():
        raise TimeoutError
    return answers[0] if answers else None
