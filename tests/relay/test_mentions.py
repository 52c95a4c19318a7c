import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from relay import mentions, names
from relay.errors import Refusal

ROSTER = mentions.Roster(
    f"{name}@acme"
    for name in ("ann", "bob", "api", "api-tests", "小明", "小明明", "हिंदी", "Straße")
)
seeded = settings(derandomize=True, database=None, deadline=None, max_examples=150)


def named(text, roster=ROSTER):
    return [address.removesuffix("@acme") for address in mentions.recipients(text, roster)]


@pytest.mark.parametrize(
    "text",
    [
        "请@bob看一下",
        "＠bob お願い",
        "＠ｂｏｂ　お願い",
        "**@bob** hi",
        "_@bob_ hi",
        "(@BOB)",
        "「@bob」",
        "thanks, @bob.",
        "@bob's turn",
        "@bob @bob twice",
        "@bob@ACME hi",
        "@bob@acme看一下",
        "@bob님",
        "@bob--hi",
        "\ufeff@bob hi",
        "first\r\n@bob hi\r\n",
        "```\ncode\n```\n@bob hi",
        "```inline``` @bob",
        "a ` stray tick\n\n@bob and another `",
        "> quoted\n@bob hi",
        "看https://example.org/页面@bob",
        "@bob/",
        "\x1b[1m@bob\x1b[0m hi",
        "[@bob](x)",
        "  @bob hi",
        "1. first\n    - @bob second",
        "- first\n\n    ask @bob",
        "    code\n@bob hi",
    ],
)
def test_a_mention_as_people_type_it_names_one_member(text):
    assert named(text) == ["bob"]


@pytest.mark.parametrize(
    "text",
    [
        "mail ann@bob.example",
        "mail ann_@bob.example",
        "mail é@bob.example",
        "张三@bob.example",
        "https://example.org/@bob",
        "https://example.org/?user=@bob",
        "example.org/@bob",
        "npm i @types/node",
        "npm i left-pad@1.3",
        "@@ -1,3 +1,4 @@",
        "@@bob",
        "> @bob said so",
        "  - > @bob said so",
        "`@bob`",
        "``a ` @bob``",
        "`one\n@bob`",
        "```\n@bob\n```",
        "~~~py\n@bob\n~~~",
        "````\n```\n@bob\n````",
        "```\r\n@bob\r\n```\r\n",
        "1. ```sh\n   @bob\n   ```",
        "```\n@bob never closed",
        "@property(x)",
        "@pytest.fixture",
        "read @/etc/hostname",
        "\\@bob",
        "@ @",
        "class A {\n    @Bob\n    void b() {}\n}",
        "class A {\r\n  @Bob(1)\r\n}",
        "see\n\t@bob void b()",
        "-    @Bob\n+    @Api",
        "- item\n\n      @bob code",
    ],
)
def test_code_quotes_and_addresses_name_nobody(text):
    assert named(text) == []


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("@api-tests run it", ["api-tests"]),
        ("@api @api-tests", ["api", "api-tests"]),
        ("@bob/@api", ["bob", "api"]),
        ("@小明明看", ["小明明"]),
        ("@小明看", ["小明"]),
        ("请@bob和@api看", ["bob", "api"]),
        ("@हिंदी, hi", ["हिंदी"]),
        ("@STRASSE", ["Straße"]),
    ],
)
def test_the_longest_name_wins(text, expected):
    assert named(text) == expected


@pytest.mark.parametrize("text", ["@api-typo hi", "@api-tests2", "@bob@other", "@bobby"])
def test_a_name_is_never_matched_inside_a_longer_one(text):
    with pytest.raises(Refusal) as refused:
        named(text)
    assert refused.value.code == "mention_not_found"


@pytest.mark.parametrize("name", ["-", "--worktree", "－x"])
def test_no_new_name_reads_as_an_option(name):
    with pytest.raises(Refusal, match="option"):
        names.checked(name)
    assert names.checked(name, exists=True).startswith("-")


def test_an_unknown_name_gets_the_nearest_ones():
    with pytest.raises(Refusal, match="@api-tests"):
        named("@api-typo hi")


def test_a_name_in_two_orgs_needs_its_org():
    roster = mentions.Roster(["bob@acme", "bob@initech"])
    with pytest.raises(Refusal, match="@bob@acme or @bob@initech") as refused:
        named("@bob", roster)
    assert refused.value.code == "mention_ambiguous"
    assert named("@bob@initech", roster) == ["bob@initech"]


@pytest.mark.parametrize(
    ("text", "openers"),
    [
        ("Thanks @bob", []),
        ("@bob go, and tell @api", ["bob"]),
        ("Done.\n- **@bob**, @api and @ann: go", ["bob", "api", "ann"]),
        ("2. @bob go", ["bob"]),
        ("`x` @bob", []),
    ],
)
def test_only_leading_mentions_open_a_line(text, openers):
    assert [m.typed for m in mentions.find(text, ROSTER) if m.opens_line] == openers


TROUBLE = st.lists(
    st.sampled_from([*"@＠`~>\n\r /.(_-*看", "```", "bob", "api", "-tests", "acme", "://", "x"])
).map("".join)


@seeded
@given(TROUBLE | st.text())
def test_mentions_are_ordered_slices_of_the_text(text):
    end = 0
    for mention in mentions.find(text, ROSTER):
        assert mention.start >= end
        assert text[mention.start] in "@＠"
        assert mention.end - mention.start == len(mention.typed) + 1
        end = mention.end


@seeded
@given(TROUBLE)
def test_nothing_in_a_fence_or_a_quote_is_a_mention(text):
    fence = "~" * (len(text) + 3)
    quoted = "".join(f"> {line}\n" for line in text.splitlines())
    assert named(f"{fence}\n{text}\n{fence}\n{quoted}\n@ann") == ["ann"]


@seeded
@given(TROUBLE.map(lambda text: text.replace("\r", "")))
def test_line_endings_case_and_width_change_nothing(text):
    def found(variant):
        return [(m.addresses, m.opens_line) for m in mentions.find(variant, ROSTER)]

    assert found(text.replace("\n", "\r\n")) == found(text)
    assert found(text.upper()) == found(text)
    assert found(text.replace("@", "＠")) == found(text)


@seeded
@given(
    st.sampled_from(["bob", "BOB", "api", "bobby", "nobody", "7", "www"]),
    st.lists(st.sampled_from([*" \n`>/(.-_小", "```", "\x1b[1m", "tests", "@ann", "＠ann"])),
)
def test_the_short_way_for_an_opening_name_finds_what_the_parser_does(name, rest):
    for text in f"@{name} {''.join(rest)}", f"@{name}{''.join(rest)}":
        assert list(mentions.find(text, ROSTER)) == list(filter(None, mentions._scan(text, ROSTER)))
