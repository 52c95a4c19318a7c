"""Tells apart the ways in which a turn of codex fails."""

import re
from datetime import datetime, timedelta

from runner.harness.base import (
    Ending,
    Failed,
    NoCredit,
    ProviderError,
    Refused,
    SpoiledSession,
    UsageLimit,
)
from runner.harness.process.cli import Json

RESET_TIME = re.compile(r"try again at (?:(\w+ \d+)\w\w, (\d+) )?(\d+):(\d+)\s([AP])M", re.I)
MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
POLICIES = ("cyberPolicy", "bioPolicy", "misalignmentPolicyViolation", "inferenceHookDenied")
# One code covers a limit that passes and an account that is empty.
EMPTY_ACCOUNT = re.compile("Quota exceeded|out of credits|spend cap")
SIGNED_OUT = re.compile("Missing environment variable|(sign|log) in again")
NO_CREDIT_FIX = "Add credit to the account that codex is signed in to."


def ending(error: Json, *, acted: bool) -> Ending:
    said, (kind, status) = error.get("message", ""), _kind_and_status(error.get("codexErrorInfo"))
    if kind in POLICIES or (kind == "other" and re.search("(?i)invalid.prompt", said)):
        return Refused(said)
    if kind.endswith("SpendLimitExceeded") or EMPTY_ACCOUNT.search(said):
        return NoCredit(f"{said.rstrip('.')}. {NO_CREDIT_FIX}", acted)
    if kind == "usageLimitExceeded":
        return UsageLimit(reset_time(said, datetime.now()), said, acted)
    if kind == "unauthorized" or status == 401 or SIGNED_OUT.search(said):
        return Failed("signed_out", said)
    # A 400 has no code, and its message is the provider's JSON.
    rejected = status in (400, 413, 422) or (kind == "other" and said.startswith("{"))
    if rejected or kind in ("badRequest", "contextWindowExceeded", "sessionBudgetExceeded"):
        return SpoiledSession(said, acted)
    if kind == "modelNotFound" or (status and status < 500 and status not in (408, 429)):
        return Failed("provider_refused", said)
    if kind in ("sandboxError", "tooManyDenials"):
        return Failed("cli_failed", said)
    return ProviderError(said, acted)


def _kind_and_status(info: str | Json | None) -> tuple[str, int | None]:
    """Its schema leaves room for any other word or object."""
    if not isinstance(info, dict):
        return info or "other", None
    kind, details = next(iter(info.items()), ("other", None))
    return kind, details.get("httpStatusCode") if isinstance(details, dict) else None


def reset_time(said: str, now: datetime) -> float | None:
    """Read "Try again at 3:32 AM", which is local time, with a date unless it is today."""
    if not (found := RESET_TIME.search(said)):
        return None
    date, year, hour, minute, half = found.groups()
    at = now.replace(hour=int(hour) % 12 + 12 * (half.upper() == "P"), minute=int(minute))
    if date:
        month, day = date.split()
        at = at.replace(int(year), MONTHS.index(month[:3].lower()) + 1, int(day))
    # The seconds are left out, so the limit may last to the end of that minute.
    return (at.replace(second=0, microsecond=0) + timedelta(minutes=1)).timestamp()
