"""What members, orgs and channels may be called."""

import unicodedata
from collections.abc import Iterable

from relay.errors import Refusal
from relay.text import fold, one_line

LONGEST = 32


def is_name_char(char: str) -> bool:
    # Marks count as letters: many scripts cannot be written without them.
    return char in "-_－＿" or unicodedata.category(char)[0] in "LMN"


def checked(name: str, what: str = "name", *, exists: bool = False) -> str:
    """`name` as it will be stored. One that `exists` may be older than the rule about '-'."""
    clean = unicodedata.normalize("NFKC", name.strip())
    if clean.startswith("-") and not exists:
        raise Refusal(
            "invalid_name",
            f"'{one_line(name, 40)}' would read as an option. Start the {what} with a letter.",
        )
    if not 1 <= len(clean) <= LONGEST or not all(map(is_name_char, clean)):
        raise Refusal(
            "invalid_name",
            f"'{one_line(name, 40)}' is not a valid {what}. "
            f"Use 1 to {LONGEST} letters, digits, '-' or '_'.",
        )
    return clean


def from_label(label: str, fallback: str) -> str:
    """A valid name made from a login or a host name."""
    kept = (c if is_name_char(c) else "-" for c in unicodedata.normalize("NFKC", label))
    return "".join(kept)[:LONGEST].strip("-") or fallback


def worker_name(front: str) -> str:
    return f"{front[: LONGEST - len('-worker')]}-worker"


def owner_of(account: str) -> str:
    """The address of the human behind an account tag, `org:name`."""
    org, _, name = account.partition(":")
    return f"{name}@{org}"


def sole_opening_mention(text: str) -> str | None:
    """Most requests open with their only mention, and so need neither the parser nor its import."""
    name, _, rest = text[1:].partition(" ")
    is_plain = text[:1] == "@" and len(name) <= LONGEST and name.isascii() and name.isalnum()
    return name if is_plain and "@" not in rest and "＠" not in rest else None


def channel_key(channel: str) -> str:
    return fold(channel).strip().removeprefix("#")


def split_address(address: str) -> tuple[str, str]:
    """`@Bob@Acme` gives ("bob", "acme"). The org is empty when it is left out."""
    name, _, org = fold(address).strip().removeprefix("@").partition("@")
    return name, org


def suggestion(typed: str, known: Iterable[str], prefix: str = "") -> str:
    """A sentence with the nearest names, led by a space; empty when none is near."""
    from difflib import get_close_matches

    by_key = {fold(name): name for name in known}
    nearest = get_close_matches(fold(typed)[: 2 * LONGEST], by_key, n=3, cutoff=0.56)
    listed = " or ".join(prefix + by_key[key] for key in nearest)
    return f" Did you mean {listed}?" if nearest else ""
