"""Notifications, devices, and letting others in."""

from __future__ import annotations

from collections.abc import Iterator

from party_tui.markup import qr
from party_tui.web import commands
from party_tui.web.access.accounts import Offer
from party_tui.web.access.devices import Device
from party_tui.web.views.html import Child, Html, Item, icon, tag
from party_tui.web.views.view import View
from relay import wording

# Each step of the test, and what it means when that one fails. The script runs them in order.
_PUSH_STEPS = {
    "secure": (
        "The page is on trusted HTTPS",
        "Browsers take pushes only from an https:// address with a certificate that they trust.",
    ),
    "support": (
        "This browser has Web Push",
        "On an iPhone or iPad, first choose Share, then Add to Home Screen. Open the app from "
        "there, and sign it in with a code from Add a device.",
    ),
    "permission": (
        "Notifications are allowed",
        "Allow them for this site in the browser's settings, then try again.",
    ),
    "subscribe": (
        "The browser's push service knows this device",
        "The browser could not register. A private window or a privacy setting may prevent it.",
    ),
    "register": ("This server has the address", ""),
    "send": ("The push service takes a message", ""),
    "arrive": (
        "It arrives here",
        "Nothing came within 20 seconds. Check the battery saver and Do Not Disturb.",
    ),
}


def settings(view: View) -> Iterator[Item]:
    if not view.device.watch:
        yield "push", _section("Notifications", _notifications(view))
    mine = [one for one in view.devices.all() if one.account == view.device.account]
    listed = [view.device] if view.device.watch else mine
    rows = (_device(view, one, is_last=len(mine) == 1) for one in listed)
    yield "devices", _section("Devices", tag("div.card.list", rows))
    if view.device.watch:
        return
    add = (
        view.button("Add a device", commands.OfferCode(), "primary"),
        view.button("Add a screen that only watches", commands.OfferCode(watch=True)),
    )
    yield "add", tag("div.buttons.spaced", add)
    if view.offer and not view.offer.terms.invite:
        yield "offer", _offer(view, view.offer)
    if not view.is_guest:
        yield "invite", _section("Invite someone", _invite(view))
    if view.offer and view.offer.terms.invite:
        yield "offer", _offer(view, view.offer)


def _section(title: str, content: Child) -> Html:
    return tag("section", tag("h2.section", title), content)


def _notifications(view: View) -> Html:
    is_on = bool(view.device.push)
    steps = (
        tag("li", tag("span", step), tag("small", advice), data_step=name)
        for name, (step, advice) in _PUSH_STEPS.items()
    )
    return tag(
        "div.card",
        tag("h3", "On for this device" if is_on else "Off for this device"),
        tag("p.aside", "For decisions, mentions, answers and failures that you have not seen."),
        tag(
            "footer",
            tag("button.primary", "Send a test" if is_on else "Turn on", data_push=True),
            is_on and view.button("Turn off", commands.Subscribe()),
        ),
        tag("ol.checks", steps, id="push-steps", hidden=True, data_keep=True, aria_live="polite"),
    )


def _device(view: View, device: Device, *, is_last: bool) -> Html:
    is_this = device.id == view.device.id
    facts = (
        "this device" if is_this else f"seen {view.phrases.clock(wording.timestamp(device.seen))}",
        device.watch and "only watches",
        device.push and "gets notifications",
        device.id,
        device.paired_by and f"paired by {device.paired_by}",
    )
    question = f"Sign out {'this device' if is_this else device.label}?"
    if is_last and device.account.joined:
        question += (
            " It is your only one, so you would need a new link from whoever runs this page."
        )
    command = commands.SignOut() if is_this else commands.Forget(device.id)
    state = tag(
        "span.state.muted", " · ".join(fact for fact in facts if fact and isinstance(fact, str))
    )
    return tag(
        "div.member",
        tag("span.avatar.muted", icon("device")),
        tag("span.about", tag("b", device.label), state),
        view.button("Sign out", command, "small", data_confirm=question),
    )


def _invite(view: View) -> Html:
    channels = [name for name, channel in view.room.channels.items() if not channel.peer]
    choices = (tag("option", f"#{name}", value=name) for name in channels)
    return tag(
        "div.card",
        tag("p.aside", "They join as themselves, and need only the link and a browser."),
        view.form(
            commands.OfferInvite(""),
            tag("label", "Channel", tag("select", choices, name="channel")),
            tag(
                "label", "Their company, for a guest", tag("input", name="org", placeholder="None")
            ),
            tag("button", "Make a link"),
            look="fields",
        ),
    )


def _offer(view: View, offer: Offer) -> Html:
    until = view.phrases.clock(wording.timestamp(offer.terms.expires))
    return tag(
        "div.card.offer",
        _qr(offer.link),
        tag(
            "div",
            tag("p", "Scan this, open the link, or type the code:"),
            tag("p.code", offer.code),
            tag("p.aside", f"It works once, until {until}."),
            offer.is_local and tag("p.aside", "Only this machine can open it."),
            tag("footer", tag("button.small", "Copy the link", data_copy=offer.link)),
        ),
        data_reveal=offer.code,
    )


def _qr(link: str) -> Html:
    rows = qr.modules(link)
    squares = "".join(
        f"M{x} {y}h1v1h-1z" for y, row in enumerate(rows) for x, dark in enumerate(row) if dark
    )
    box = f"0 0 {len(rows)} {len(rows)}"
    return tag("svg.qr", tag("path", d=squares), viewBox=box, role="img", aria_label="A QR code")
