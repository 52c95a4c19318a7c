"""Texts that the relay composes from what a client sent. The client must prove the same ones."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, NamedTuple

from relay.proofs.claims import digest, file_mark
from relay.protocol.model import Answer, Attachment, Decision, Message
from relay.text import fold

if TYPE_CHECKING:
    from relay.protocol.serving import Finish
    from relay.protocol.work import Close

_PLAIN_WORDS = {
    "request": {"yes": "once", "allow": "once", "no": "deny"},
    "tool": {"yes": "allow", "once": "allow", "no": "deny"},
}


def final_text(op: Finish) -> str:
    return f"{op.body.rstrip()}\n\n({op.note})".lstrip() if op.note else op.body


def verdict(op: Close) -> tuple[str, str | None]:
    """The body and the subject."""
    if op.verdict == "revise":
        return op.body, f"Revise contract {op.seq}"
    subject = f"Verdict on contract {op.seq}: {op.verdict}"  # all that an agent's inbox shows
    return f"Contract {op.seq}: {op.verdict}. {op.body}".strip(), subject


def choice(kind: str, options: Sequence[str], typed: str) -> str | None:
    """The option that was meant. Only a question takes other text."""
    word = fold(typed).strip("\ufeff \t\r\n")
    word = _PLAIN_WORDS.get(kind, {}).get(word, word)
    # An option's own text comes before its number: the options may be numbers themselves.
    choices = {str(number): option for number, option in enumerate(options, 1)}
    choices |= {fold(option): option for option in options}
    if word in choices:
        return typed if typed in options else choices[word]
    return typed if kind == "question" else None


class Quotation(NamedTuple):
    """All that a turn would act on, as its owner is shown it before approving."""

    text: str
    files: list[Attachment]

    @property
    def digest(self) -> str:
        return digest("request", self.text, list(map(file_mark, self.files)))


def quote(
    request: Message, answers: Iterable[Answer] = (), decisions: Iterable[Decision] = ()
) -> Quotation:
    lines, files = [request.subject, request.body], list(request.attachments)
    lines += _attached(request.attachments)
    for one in answers:
        if one.answer is not None:
            lines += f"[the answer of {one.to}]", one.answer, *_attached(one.attachments)
            files += one.attachments
    for decision in decisions:
        if decision.answer is not None:
            lines += f"[the answer to decision {decision.seq}]", decision.answer
    return Quotation("\n".join(filter(None, lines)), files)


def _attached(files: Iterable[Attachment]) -> list[str]:
    return [f"[attached: {file.name}]" for file in files]


def question_digest(question: str) -> str:
    return digest("question", question)


def call_digest(call: str, keeps: str | None) -> str:
    return digest("call", call, keeps or "")


def parts(decision: Decision) -> tuple[str, str]:
    """The question's own words, and the request or the call that an answer would approve.

    A face shows both, and `wording.consent`, so what is proved is what the owner saw.
    """
    if consent := decision.consent:
        cut = max(len(decision.question) - consent.quoted, 0)
        return decision.question[:cut].rstrip(), decision.question[cut:]
    call = decision.call or ""
    return decision.question.removesuffix(call).rstrip(), call


def decided(decision: Decision) -> str | None:
    """The digest of what an answer would be about. None if that cannot be shown."""
    if consent := decision.consent:
        quotation = Quotation(parts(decision)[1], consent.files)
        return quotation.digest if decision.kind == "request" else None
    if decision.kind != "tool":
        return question_digest(decision.question)
    return call_digest(decision.call, decision.keeps) if decision.call else None
