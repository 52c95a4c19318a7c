"""Who may still store what, so that nobody can fill the disk for everyone."""

from typing import Literal

from relay import limits

# An answer is never dropped, and what is essential stops or undoes things, or only reads.
Priority = Literal["ordinary", "answer", "essential"]


def shortage(
    priority: Priority, size: int, *, used: int, free: int, guest: bool
) -> Literal["disk", "share"] | None:
    """What stands in the way of `size` more bytes, for an account that has `used` so many."""
    short, answer = size <= limits.BYTES_PER_WRITE, priority == "answer"
    if priority == "essential" or (answer and short):
        return None
    spare = free - size - limits.DISK_RESERVE // (2 if answer else 1)
    if spare < 0:
        return "disk"
    if guest:  # a quarter of the room that there would be without them, and half with answers
        return "share" if used + size > (spare if answer else spare / 3) else None
    return "share" if spare < min(used, limits.DISK_LOW) and not (answer or short) else None
