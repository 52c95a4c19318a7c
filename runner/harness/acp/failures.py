"""Tells apart the ways in which an agent's turn fails."""

import re

from runner.harness.acp.session import AUTH_REQUIRED
from runner.harness.base import Ending, Failed, ProviderError, SpoiledSession, UsageLimit
from runner.harness.process.rpc import RpcError

# The protocol has no code for a provider's error, and most agents put its status in a sentence.
STATUS = re.compile(r"(?i)(?:^|\b(?:status|code|HTTP|error)\W{1,3})([45]\d\d)\b")


def of_error(error: RpcError, *, acted: bool) -> Ending:
    details = error.data.get("details") if isinstance(error.data, dict) else None
    said = details if isinstance(details, str) and details else str(error)
    if error.code == AUTH_REQUIRED:
        return Failed("signed_out", said)
    status = error.code if isinstance(error.code, int) and 400 <= error.code < 600 else None
    return of_words(said, status, acted=acted)


def of_words(said: str, status: int | None = None, *, acted: bool) -> Ending:
    if status is None and (found := STATUS.search(said)):
        status = int(found[1])
    match status:
        case None:
            return Failed("cli_failed", said or "The agent failed, and gave no reason.")
        case 401:
            return Failed("signed_out", said)
        case 429:
            return UsageLimit(None, said, acted)
        case 400 | 413 | 422:
            return SpoiledSession(said, acted)
        case _ if status == 408 or status >= 500:
            return ProviderError(said, acted)
    return Failed("provider_refused", said)
