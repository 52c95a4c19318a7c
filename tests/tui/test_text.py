from itertools import islice

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from party_tui.screen.text.ink import Ink
from party_tui.screen.text.prose import PIECE, Prose, pieces
from party_tui.screen.text.themes import DARK
from relay.mentions import Roster
from relay.protocol.channels import GetCharter, SetCharter, SetRole
from relay.protocol.decisions import AskOwner
from tests.relay.hand_runner import HandRunner

PROSE = Prose(Ink(DARK), Roster(["ann@acme", "bob@acme"]), "ann@acme")
MARKUP = ["range [b + 3", "[/]", "[@click=app.quit]x[/]", "[get: /x?id=a-1-]"]
CONTROLS = "a\x1b]52;c;eA==\x07b\x1b[2Jc\u202ed\x9b"


def drawn(text, width=40):
    return [line for piece in pieces(text) for line in PROSE.lines(piece, width)]


def plain(text, width=40):
    return [line.text.rstrip() for line in drawn(text, width)]


async def everywhere(team, screen, text, shown):
    """Puts `text` in every field that a member can write, and looks at every view."""
    bob = await HandRunner(team.bob).serve()
    await team.ann.send("general", f"body {text}", to=["bob"], subject=f"subject {text}")
    await bob.renew(await bob.begin(), text)
    await team.ann.call(SetRole("general", "bob", text))
    await team.api.call(AskOwner("general", f"question {text}", [f"> {text}"]))
    await team.api.send("general", f"mail {text}", to=["ann"], reply_to=1)
    charter = await team.ann.call(GetCharter("general"))
    await team.ann.call(SetCharter("general", f"charter {text}", charter.revision))
    screens = []
    async with screen() as ann:
        for pane, lead in [("chat", "body "), ("chat", "subject "), ("chat", "s · ")]:
            await ann.sees(lead + shown, pane=pane)
        for pane, lead in [("presence", ""), ("division", ""), ("decisions", "› > ")]:
            await ann.sees(lead + shown, pane=pane)
        for keys, lead in [
            (["ctrl+g"], " 1  > "),
            (["escape", "alt+w"], "s · "),
            (["h"], "charter "),
            (["ctrl+f", *"body"], "body "),
            (["escape", "a", "r"], "↳ api mail "),
        ]:
            screens.append(ann.text)
            await ann.press(*keys)
            await ann.sees(lead + shown)
        ann.ui.show_toast(f"toast {text}")
        ann.ui.composer.hint(f"hint {text}")
        await ann.sees(f"toast {shown}")
        await team.api.send("general", text, to=["ann"])
        return "".join([*screens, ann.text]), ann.app.written


@pytest.mark.parametrize("text", MARKUP)
async def test_markup_is_shown_literally_in_every_widget(team, screen, text):
    await everywhere(team, screen, text, text)


async def test_controls_never_reach_the_terminal(team, screen):
    screens, _ = await everywhere(team, screen, CONTROLS, "abcd")
    assert not set(screens) & set("\x1b\x07\x9b\u202e\r")


async def test_controls_never_reach_a_notification(team, screen):
    async with screen() as ann:
        await team.bob.send("general", f"{CONTROLS}\re", to=["ann"])
        await ann.sees("abcd")
        assert "\x1b]9;party-tui: bob in #general: abcd e\a\a" in ann.app.written


async def test_a_crash_prints_no_local_variable(team, screen, capsys):
    async def crash(token):
        raise ValueError("on purpose")

    with pytest.raises(Exception, match="on purpose"):
        async with screen() as ann:
            await ann.press(*"unsaved")
            ann.ui.spawn(crash(team.ann.token))
            await ann.app._exception_event.wait()

    printed = "".join(capsys.readouterr())
    assert "on purpose" in printed
    assert team.ann.token not in printed
    async with screen() as ann:
        await ann.sees("unsaved")


def test_a_link_shows_where_it_goes():
    assert plain("[docs](https://example.org/x)") == ["docs (https://example.org/x)"]


def test_a_table_lines_up_with_wide_characters_and_falls_back_when_too_wide():
    table = "| name | n |\n| - | -: |\n| 注文🎉 | 1 |\n| a | 20 |"
    assert plain(table) == ["name   │  n", "───────┼───", "注文🎉 │  1", "a      │ 20"]
    assert plain(table, 9)[:2] == ["name: 注", "文🎉"]


def test_code_is_highlighted_and_a_diff_is_coloured_by_line():
    ink = PROSE.ink
    (line,) = drawn("```python\nreturn 'x'\n```")
    assert {s.text: s.style.color for s in line}["return"] == ink.primary.color
    removed, added = drawn("```diff\n-old\n+new\n```")
    assert list(removed)[1].style.bgcolor == ink.removed.bgcolor
    assert list(added)[1].style.bgcolor == ink.added.bgcolor


def test_a_long_code_block_stays_code_across_its_pieces():
    lines = plain("```\n" + "# not a heading\n" * 2000 + "```\nafter")
    assert lines == ["▏# not a heading"] * 2000 + ["after"]


@pytest.mark.parametrize("unit", ["[", "*a", "`", "> ", "|a", "界", "@bob ", "\n", "```\n", "a"])
def test_the_largest_body_is_drawn_in_pieces_of_bounded_size(unit):
    found = pieces(unit * (256 * 1024 // len(unit)))
    assert (
        max(sum(len(line.text) for line in PROSE.lines(each, 40)) for each in islice(found, 3))
        <= 8 * PIECE
    )


FRAGMENTS = [*"ab \n\n\t界🎉*_`|#>-[]()\x1b\r", "```", "| - |\n", "1. ", "@ann", "👩‍💻", "e\u0301"]


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.lists(st.sampled_from(FRAGMENTS), max_size=80).map("".join), st.integers(30, 60))
@example("```\n" + "界" * 40, 31)
def test_any_text_fits_its_width(text, width):
    for line in drawn(text, width):
        assert line.cell_length <= width
        assert not set(line.text) & set("\n\t\r\x1b")
