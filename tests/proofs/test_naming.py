import pytest

from relay import mentions
from relay.proofs import naming

ROOM = ["api@acme", "api-tests@acme", "bob@acme", "bob@globex", "小明@acme"]


@pytest.mark.parametrize(
    "text",
    [
        "@api go",
        "@API-tests, go",
        "＠ａｐｉ go",
        "@api go ＠小明",
        "@bob@globex go",
        "@bob@acme and @api",
        "@api/@api-tests(now)",
        "**@api**: see `@api-tests`",
        "@api请看@小明的结果",
        "> @api said\n\nmail api@acme.org",
    ],
)
def test_an_agent_finds_its_name_exactly_where_the_relay_does(text):
    typed = naming.mentioned(text)

    named = {one for one in ROOM if naming.includes(typed, *one.split("@"))}

    assert named == set(mentions.recipients(text, mentions.Roster(ROOM)))
