"""How `party ask` shows its wait and its answers."""

from __future__ import annotations

import threading
from argparse import Namespace
from contextlib import nullcontext
from typing import TYPE_CHECKING, Self

from msgspec.structs import replace

from party_tui.cli.framework import describe, output
from relay import wording
from relay.actions import asking, options
from relay.actions.sending import File
from relay.errors import Refusal, next_step
from relay.protocol.chat import Send
from relay.protocol.model import OPEN_STATES, Answer, Decision, Delivery, Message
from relay.transport.blocking import BlockingClient

if TYPE_CHECKING:
    from relay.protocol.events import Event


def ask(
    client: BlockingClient, post: Send, files: list[File], line: output.StatusLine, args: Namespace
) -> asking.Asked:
    progress, watchers = _Progress(line, args), None
    if args.verbose:
        from party_tui.cli.commands.talk.verbose import Watchers

        watchers = Watchers(client, args)

    def on_posted(request: Message) -> None:
        progress.start(request, draw=not watchers)
        if watchers:
            watchers.start(request)

    action = asking.ask(
        post,
        files,
        args.key or None,
        timeout=args.timeout,
        on_posted=on_posted,
        progress=line.visible,
        decisions=not args.json,
    )
    try:
        with line, progress, watchers or nullcontext():
            asked = client.run(action, progress.on_event)
            if watchers:
                watchers.finish(asked.answers)
    except KeyboardInterrupt:
        if request := progress.request:
            stop = next_step("cancel", channel=request.channel, seq=request.seq)
            output.advise(args, "It goes on.", stop)
        raise
    if asked.answers[1:] and not args.json:
        from relay.actions import contests

        if mixed := client.run(contests.warn(asked.answers)):
            output.advise(args, f"{mixed} To compare agents, serve each with --worktree.")
    return asked


def show(asked: asking.Asked, args: Namespace) -> None:
    for answer in asked.answers:
        if args.json:
            output.emit(answer)
        else:
            _print(answer, args, alone=len(asked.answers) == 1)
            _print_change(
                answer, args, counted=len(asked.answers) > 1 and answer.answer is not None
            )
            _advise_verdict(answer, args)
    if asked.unfinished:
        raise asked.unfinished
    if asked.handed_off:
        output.advise(args, "Handed off. End this turn, and it is resumed with the answers.")
    if asked.failed:
        causes = "; ".join(map(_receipt, asked.failed))
        raise Refusal("failed", f"No answer from {causes}.", asking.why(asked.request))


def _print(answer: Answer, args: Namespace, *, alone: bool) -> None:
    if answer.answer is None:
        if answer.state in OPEN_STATES or answer.state == "acknowledged":
            output.note(_receipt(answer))
        elif answer.detail:
            who = wording.short(answer.to, answer.sender)
            output.note(f"{who}: {describe.indented(answer.detail)}")
        return
    output.note(f"#{answer.channel} {answer.answer_seq} from {answer.to} (re {answer.seq})")
    if alone:
        output.say(answer.answer.rstrip("\n"))
    else:
        output.say(
            f"{describe.receipt(answer)}\n{describe.INDENT}{describe.indented(answer.answer)}"
        )
    for file in answer.attachments:
        output.note(describe.attachment(file))
    if answer.attachments:
        output.advise(args, "", next_step("save", channel=answer.channel, seq=answer.answer_seq))


def _advise_verdict(answer: Answer, args: Namespace) -> None:
    if not ((contract := answer.contract) and options.awaits_verdict(answer)):
        return
    if answer.answer is not None:
        step = wording.verdict_step(contract, answer.channel, answer.seq, answer.to)
        output.advise(args, wording.returned(contract), step)
    elif answer.state == "acknowledged":
        step = next_step("close", channel=answer.channel, seq=answer.seq, to=answer.to)
        output.advise(args, wording.NO_RESULT, step)


def _receipt(answer: Answer) -> str:
    """For one with no answer, whose change has a line of its own."""
    return describe.receipt(replace(answer, change=None, branch=None))


def _print_change(answer: Answer, args: Namespace, *, counted: bool) -> None:
    """It is `counted` if the line above the answer has given its size."""
    if words := describe.change(answer):
        seq, to = (answer.answer_seq, None) if answer.answer_seq else (answer.seq, answer.to)
        step = next_step("diff", channel=answer.channel, seq=seq, to=to) if answer.change else None
        said = "" if counted else f"{words[0].upper()}{words[1:]}."
        if answer.private_change:
            said += f" The change is private to the owner of {answer.to}."
            step = next_step("share_change", channel=answer.channel, seq=answer.seq, to=answer.to)
        if step or said:
            output.advise(args, said, step)


class _Progress:
    """Keeps each recipient's state on the status line, where there is a terminal."""

    def __init__(self, line: output.StatusLine, args: Namespace) -> None:
        self.request: Message | None = None
        self._line = line
        self._args = args
        self._writing = threading.Lock()
        self._deliveries: dict[int, Delivery] = {}
        self._told: set[int] = set()
        self._changed, self._finished = threading.Event(), threading.Event()
        self._painter = threading.Thread(target=self._draw, daemon=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc: object) -> None:
        self._finished.set()
        self._changed.set()
        if self._painter.is_alive():
            self._painter.join()

    def start(self, request: Message, *, draw: bool) -> None:
        self.request = request
        self._deliveries = {one.id: one for one in request.deliveries}
        if draw and self._line.visible:
            self._painter.start()
        else:
            self._line.__exit__()

    def on_event(self, event: Event) -> None:
        from relay.protocol import events  # most asks get none

        match event:
            case events.DeliveryChanged(delivery=delivery) if delivery.id in self._deliveries:
                self._deliveries[delivery.id] = delivery
            case events.DecisionChanged(decision=asked) if asked.state == "pending":
                self._tell_of(asked)
        self._changed.set()

    def _tell_of(self, asked: Decision) -> None:
        if asked.seq in self._told:
            return
        self._told.add(asked.seq)
        with self._writing:
            if asked.yours:
                self._line.show("")
                waits = f"{asked.sender} waits for your answer to {asked.seq}."
                output.advise(self._args, waits, next_step("list_decisions"))
            elif not self._line.visible:
                output.advise(self._args, f"{asked.sender} waits for its owner to decide.")

    def _draw(self) -> None:
        while not self._finished.is_set():
            with self._writing:
                # The line is cut at the terminal's edge, so what is awaited comes first.
                states = sorted(self._deliveries.values(), key=lambda d: d.state not in OPEN_STATES)
                self._line.show(" · ".join(map(describe.receipt, states)))
            self._changed.wait(1)  # the elapsed time moves on by itself
            self._changed.clear()
