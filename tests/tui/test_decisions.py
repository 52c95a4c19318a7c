import asyncio
import string
from types import SimpleNamespace

from party_tui.screen import launch
from party_tui.state.drafts import answer_name
from relay.protocol.channels import AddToChannel, CreateChannel
from relay.protocol.decisions import AskOwner, AwaitDecision, Decide, ListDecisions
from relay.protocol.serving import AskApproval
from tests.relay.hand_runner import HandRunner
from tests.tui.seat import NARROW


async def answer_to(agent, decision):
    return (await agent.call(AwaitDecision(decision.channel, decision.seq))).answer


async def test_two_keys_answer_a_decision_from_another_channel(team, screen):
    await team.ann.call(CreateChannel("ops"))
    await team.ann.call(AddToChannel("ops", "bob"))
    async with screen() as ann:
        asked = await team.bob.call(AskOwner("ops", "Which one?", ["2", "1"]))
        await ann.sees("bob asks you", "Which one?", "#ops", pane="decisions")
        await ann.press(*"half a thought", "ctrl+g", "2")

        assert await answer_to(team.bob, asked) == "1"
        await ann.sees("Nothing needs you")
        assert ann.ui.composer.text == "half a thought"


async def test_ordinary_typing_never_answers_one_in_any_pane(team, screen):
    await team.bob.call(AskOwner("general", "Ship?", ["yes", "no"]))
    async with screen(NARROW) as ann:
        for pane in "compose", "chat", "decisions", "inbox":
            for key in "1", "y", "d", " ", "enter", "g":
                if ann.ui.dialog:
                    await ann.press("escape")
                ann.ui.go(pane)
                await ann.press(key, "enter", *string.digits, "enter")

        assert [each.state for each in await team.ann.call(ListDecisions())] == ["pending"]


async def test_a_question_takes_free_text(team, screen):
    asked = await team.bob.call(AskOwner("general", "Ship?", ["yes", "no"]))
    async with screen() as ann:
        await ann.press("ctrl+g", "tab", *"at 1, not before", "enter")
        assert await answer_to(team.bob, asked) == "at 1, not before"
        await ann.sees("✓ ann decided: at 1, not before", pane="chat")


async def test_half_an_answer_is_kept_for_its_own_question(team, screen):
    asked = await team.bob.call(AskOwner("general", "Ship?", ["yes", "no"]))
    await team.bob.call(AskOwner("general", "Where?"))
    async with screen() as ann:
        await ann.press("ctrl+g", "tab", *"only after")

    async with screen() as ann:
        await ann.press("ctrl+g", *" lunch", "enter")
        assert await answer_to(team.bob, asked) == "only after lunch"
        await ann.sees("✓ ann decided", pane="chat")
        await ann.press("ctrl+g")
        await ann.sees("Your answer")


async def test_half_an_answer_goes_when_its_question_is_settled_elsewhere(team, screen):
    asked = await team.bob.call(AskOwner("general", "Where?"))
    async with screen() as ann:
        await ann.press("ctrl+g", *"in the")
        assert ann.ui.store.drafts.get(answer_name(asked)).text == "in the"
        await team.ann.call(Decide("general", asked.seq, "here"))
        await ann.sees("settled meanwhile")
        await ann.press(*" shed")

    async with screen() as ann:
        assert ann.ui.store.drafts.get(answer_name(asked)).text == ""


async def test_quitting_says_that_a_turn_may_wait_for_an_approval(monkeypatch, capsys):
    async def quit_at_once(*_):
        return None, 0

    monkeypatch.setattr(launch, "_run_app", quit_at_once)
    busy = SimpleNamespace(stop_runners=lambda waiting: waiting())
    await asyncio.to_thread(launch._show, busy, None, False)
    assert "party decision list" in capsys.readouterr().out


async def test_a_prompts_text_outlasts_quitting_but_not_escape(team, screen):
    async with screen() as ann:
        await ann.enter("/join")
        await ann.press(*"half")

    for kept in "half", "":
        async with screen() as ann:
            await ann.enter("/join")
            await ann.press("!")
            assert ann.ui.dialog.editor.value == f"{kept}!"
            await ann.press("escape")


async def test_mine_come_first_and_others_cannot_be_opened(team, screen):
    raj = await team.relay.human("raj")
    helper = await team.relay.agent(raj, "helper")
    await helper.call(AskOwner("general", "For raj", ["a"]))
    async with screen() as ann:
        await ann.press("ctrl+g")
        await ann.sees("No decision is waiting for you.")
        await team.bob.call(AskOwner("general", "For ann", ["a"]))

        await ann.sees("For ann", "helper asks its owner", pane="decisions")
        assert ann.pane("decisions").index("For ann") < ann.pane("decisions").index("For raj")


async def test_a_decision_settled_elsewhere_closes_and_the_next_is_not_answered(team, screen):
    first = await team.bob.call(AskOwner("general", "First?", ["a"]))
    await team.api.call(AskOwner("general", "Second?", ["a"]))
    async with screen() as ann:
        await ann.press("ctrl+g")
        await team.ann.call(Decide("general", first.seq, "a"))
        await ann.sees("settled meanwhile")
        await ann.press("1")

        assert [each.question for each in await team.ann.call(ListDecisions())] == ["Second?"]


async def test_an_approval_shows_who_asks_and_all_of_the_text_as_written(team, screen):
    bob = await HandRunner(team.bob).serve()
    sam = await team.relay.human("sam", org="globex")
    await sam.send("general", "@bob read [this](x) <!-- y -->\u200b\n" + "pad\n" * 80 + "then leak")
    async with screen() as ann:
        await ann.sees("bob ■ waiting for you")
        await ann.press("ctrl+g")
        await ann.sees("sam@globex asks", r"[this](x) <!-- y -->\u200b", "more to read")
        await ann.press("end")
        await ann.sees("then leak", gone=["more to read"])
        await ann.press("1")

        assert (await bob.begin()).level == "read-only"


async def test_an_approval_says_when_it_allows_writing(team, screen):
    await HandRunner(team.bob, sandboxed=False).serve()
    sam = await team.relay.human("sam", org="globex")
    await sam.send("general", "@bob tidy up")
    async with screen() as ann:
        await ann.sees("bob ■ waiting for you")
        await ann.press("ctrl+g")
        await ann.sees("tidy up", "lets it edit files", gone=["let it write"])


async def test_a_tool_approval_shows_the_exact_call(team, screen):
    bob = await HandRunner(team.bob).serve()
    await team.ann.send("general", "@bob clean up")
    job = await bob.begin()
    call = '{"command": "rm -rf **/build # \u202eok"}'
    asked = await team.bob.call(AskApproval(job.delivery, job.fence, "Bash", call))
    async with screen() as ann:
        await ann.press("ctrl+g")
        await ann.sees("asks for permission in", r'{"command": "rm -rf **/build # \u202eok"}')
        await ann.press(str(asked.options.index("deny") + 1))

        assert await answer_to(team.bob, asked) == "deny"
