"""The screen never changes text: not on the way in, and not on the way out."""

import random
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from party_tui.screen.terminal.internals import read_events
from tests.tui.seat import bodies, log_of
from tests.tui.test_text import plain

seeded = settings(derandomize=True, database=None, max_examples=200, deadline=None)

NOT_MARKDOWN = [
    "delete src/*.tmp and build/*.o",
    "2*3*4 and 2**3**4",
    "find -name *foo* in **/a/** and f(**a, **b)",
    "call __init__ on a_b_c or _private_",
    r"C:\*.txt, \\host\_x and a\.b",
    "handlers[0](event) and [a](b)",
    "Vec<String>, <https://x.org> and <!-- hidden -->",
    "&#x202E; &amp;",
    "[1]: https://example.org/note",
    "# a shell comment\n> out.txt\n---\n***",
    "- one\n  * two\n    + three\n7. seven\n7. again",
    "def f():\n    return `x` ** 2 or **y**",
    "GNU `quoting' and `more' of it",
    "Title\n~~~~~\ntext",
    "a | b\n- | -",
    "one\n\n\ntwo",
    "[" * 30,
    ">" * 20 + " deep",
]


@pytest.mark.parametrize("text", NOT_MARKDOWN)
def test_what_is_not_surely_markdown_is_shown_as_written(text):
    assert "\n".join(plain(text, 80)) == text


def test_an_unfenced_diff_is_shown_as_pasted():
    diff = ["@@ -1,2 +1,2 @@", "   if `a`:", "-    b = **c**", "+    b = 1"]
    assert plain("\n".join(["see", *diff, "ok?"])) == ["see", *(f"▏{d}" for d in diff), "ok?"]
    assert plain("- a = 1\n+ a = 2") == ["▏- a = 1", "▏+ a = 2"]


def test_words_after_a_fence_and_cells_beyond_the_header_are_shown():
    assert plain("```sh run this\nls\n```") == ["sh run this", "▏ls"]
    assert plain("|a|\n|-|\n|b|\n|c|d|")[-1] == "|c|d|"


MARKDOWN = {
    "**bold**": "bold",
    "**`a*b`**": "a*b",
    "`**x**`": "**x**",
    "~~gone~~": "gone",
    "[docs](https://x.org/a_b)": "docs (https://x.org/a_b)",
}
LOOKALIKES = [
    "*.py",
    "a*b",
    "2**8",
    "_x_",
    "~/a",
    "\\*",
    "a[0](b)",
    "<b>",
    "#1",
    "-v",
    "界",
    "&lt;",
]


@seeded
@given(st.lists(st.sampled_from([*MARKDOWN, *LOOKALIKES]), min_size=1, max_size=8))
def test_markdown_loses_only_its_marks_whatever_stands_beside_it(words):
    assert plain(" ".join(words), 400) == [" ".join(MARKDOWN.get(word, word) for word in words)]


PARTS = [*"ab1 \n\n\t界*_~`|#>-+:[]()\\<&.", "**", "    ", "1. ", "| - |\n", "```\n", "@ann"]
TEXTS = st.lists(st.sampled_from(PARTS), max_size=60).map("".join)


@seeded
@given(TEXTS, st.integers(30, 60))
def test_each_character_is_on_screen_in_order_unless_it_is_a_mark(text, width):
    marks = r"\s"
    marks += "|`" * ("`" in text) + r"|\*" * (text.count("**") > 1) + "|~" * ("~~" in text)
    text = re.sub(r"(```|~~~)[\w+#. \t-]+", r"\1", text)  # a fence's language
    wanted = re.sub(r"(?m)^[ \t|:-]*\|[ \t|:-]*$|\|", "", text)  # a table's rule and bars
    shown = iter("".join(plain(text, width * (20 if "|" in text else 1))))
    assert all(character in shown for character in re.sub(marks, "", wanted))


TYPABLE = [
    *"ab*`\\[ ",
    "\u3000",
    "\u00a0",
    "é",
    "e\u0301",
    "👩‍💻",
    "\u200c",
    "界",
    "\u2067",
    "\u2028",
]
LINE_ENDS = ["\r", "\n", "\r\n", "\x1b[106;5u", "\x1b[27;5;106~", "\x1b[13u"]


async def arrives(seat, burst):
    for event in read_events(burst):
        seat.app.post_message(event)
    await seat.handled()


async def test_whatever_is_typed_or_pasted_is_sent_as_it_was(team, screen):
    luck, sent = random.Random(0), []

    def line(*more):
        return "".join(luck.choices([*TYPABLE, *more], k=8))

    async with screen((60, 12)) as ann:
        for end in LINE_ENDS:
            for start, stop in ("\x1b[200~", "\x1b[201~"), ("", ""):
                typed, lines = f"{line()}.", [line("\t") for _ in range(3)]
                await arrives(ann, typed)
                await arrives(ann, start + end.join(lines) + stop)
                assert not set(ann.text) & set("\u2067\u2028")
                await arrives(ann, "!\r")
                sent.append(typed + "\n".join(lines) + "!")
        assert await bodies(team.ann, len(sent)) == sent


async def test_one_key_sends_unknown_words_as_text_to_those_who_are_named(team, screen):
    text = "@bob why?\n@property\ndef x(self): ..."
    async with screen() as ann:
        await ann.paste(text)
        await ann.press("enter")
        await ann.sees("is called @property")
        await ann.press("ctrl+t")
        (message,) = await log_of(team.ann, bool)
    assert (message.body, [each.to for each in message.deliveries]) == (text, ["bob@acme"])
