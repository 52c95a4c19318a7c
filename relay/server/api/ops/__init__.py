"""The handlers, one module for each module of `relay.protocol`. Importing fills the table."""

from relay.server.api.ops import (  # noqa: F401
    changes,
    channels,
    chat,
    decisions,
    digest,
    files,
    guards,
    machines,
    mailbox,
    members,
    proofs,
    serving,
    session,
    steps,
    webhooks,
    work,
    wrapup,
)
