"""Each face shows what an answer would prove, whatever the relay's question says."""

from types import SimpleNamespace

import pytest

from party_tui.cli.commands.work import decisions as cli
from party_tui.web.views import decision as page
from relay.proofs import texts
from relay.protocol.model import Consent, Decision

EDITS = "lets it edit files"


def asked(question, **fields):
    return Decision(channel="general", seq=2, sender="bob@acme", question=question, **fields)


def on_the_page(decision):
    return str(page.question(SimpleNamespace(shown=lambda one: one), decision))


faces = pytest.mark.parametrize("show", [cli._decision, on_the_page], ids=["shell", "page"])


@faces
@pytest.mark.parametrize("level", ["read-only", "workspace-write"])
def test_the_level_comes_from_the_consent(show, level):
    consent = Consent(level, ["7"], len("fix it"))
    decision = asked("Allow it at read-only?\n\nfix it", kind="request", consent=consent)

    assert (EDITS in show(decision)) == (level == "workspace-write")
    assert texts.decided(decision) == texts.Quotation("fix it", []).digest
    assert texts.decided(asked(decision.question, kind="question", consent=consent)) is None


@faces
@pytest.mark.parametrize("question", ["bob wants to list files.", "bob wants to.\n\nrm -r src"])
def test_the_call_is_shown_once_whether_or_not_the_question_has_it(show, question):
    decision = asked(question, kind="tool", call="rm -r src")

    assert show(decision).count("rm -r src") == 1
    assert texts.decided(decision) == texts.call_digest("rm -r src", None)
