"""Waking an agent, or reaching a phone, by HTTP."""

from __future__ import annotations

from typing import Annotated, Literal

from msgspec import Meta, Struct

from relay.protocol.frames import Name, Op, Write


class Webhook(Struct):
    """`target` is the URL's scheme and host only, since its path is often a secret."""

    member: str
    target: str
    format: str
    last_error: str | None = None


class SetWebhook(Write[Webhook]):
    """Set the one webhook of your agent or, without `agent`, your own.

    An agent's wakes it when nothing else can. Yours gets your mentions, decisions and failures
    and, as ntfy or slack, your answers too, each with a link into the web page at `page`. `secret`
    is `whsec_` and base64, as in the Standard Webhooks specification.
    """

    url: Annotated[str, Meta(max_length=2000)]
    secret: Annotated[str, Meta(pattern=r"^whsec_(?:[A-Za-z0-9+/]{4}){8,21}$")]
    format: Literal["json", "ntfy", "slack"] = "json"
    agent: Name = ""
    page: Annotated[str, Meta(max_length=300, pattern=r"^(?:https?://[\[\]0-9A-Za-z.:-]+/?)?$")] = (
        ""
    )


class RemoveWebhook(Write[None]):
    """Remove your webhook, or your agent's."""

    agent: Name = ""


class ListWebhooks(Op[list[Webhook]]):
    """Your webhook and your agents'."""
