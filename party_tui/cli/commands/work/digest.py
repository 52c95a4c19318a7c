"""Coming back after a while."""

from __future__ import annotations

import time
from argparse import ArgumentTypeError, Namespace
from datetime import date, datetime, timedelta
from datetime import time as clock_time

from party_tui.cli.framework import advice, describe, output
from party_tui.cli.framework.connection import connected
from party_tui.cli.framework.table import ANY_CHANNEL, AS, JSON, arg, command
from party_tui.state import digest as words
from relay import wording
from relay.protocol.digest import Digest, GetDigest, MarkLooked
from relay.text import fold, one_line
from runner.due import duration


def _past_moment(text: str) -> float:
    plain, now = " ".join(fold(text).split()).removesuffix(" ago"), time.time()
    if (seconds := duration(plain)) is not None:
        return max(now - seconds, 0)
    for word, days in ("today", 0), ("yesterday", 1):
        plain = plain.replace(word, str(date.today() - timedelta(days)))
    try:
        if ":" in plain[:3]:  # the last time that the clock said so
            then = datetime.combine(date.today(), clock_time.fromisoformat(plain.zfill(5)))
            return (then - timedelta(then.timestamp() > now)).timestamp()
        moment = datetime.fromisoformat(plain.upper()).timestamp()
    except (ValueError, OverflowError):
        forms = "2h, 3d, 09:00, yesterday or '2030-01-31 17:00'"
        raise ArgumentTypeError(f"'{one_line(text, 40)}' is not a time like {forms}") from None
    if moment > now:
        raise ArgumentTypeError(f"'{one_line(text, 40)}' has not come yet")
    return max(moment, 0)


@command(
    "digest",
    arg("--since", metavar="WHEN", type=_past_moment, help="such as 2h, 3d, 09:00 or yesterday"),
    ANY_CHANNEL,
    AS,
    JSON,
    example="party digest\nparty digest --since 7d",
)
def digest(args: Namespace) -> None:
    """Say what needs you, and what was answered, failed, changed and spent.

    It covers the work that you or your agents asked for or did, since you
    last looked. A look with --since, -c or --json does not count as one.
    """
    with connected(args, all_channels=True) as client:
        found = client.call(GetDigest(args.channel, args.since))
        output.report(args, found, lambda _: _text(found, client.welcome.me.address, args))
        if args.since is None and not (args.channel or args.json):
            client.call(MarkLooked(wording.moment(found.until)))


def _text(found: Digest, me: str, args: Namespace) -> str:
    parts = [words.heading(found, time.time())]
    for title, _, items, total in words.sections(found, me):
        rows = (
            (item.seq and f"#{item.channel} {item.seq}", item.who, item.what, item.about)
            for item in items
        )
        count = f", the latest {len(items)} of {total}" if total > len(items) else ""
        lines = [f"{title}{count}:", output.columns(rows), advice.sentence(items[0].step, args)]
        parts.append(describe.indented("\n".join(lines)))
    return "\n\n".join(parts)
