"""A kept approval's rule: the one line by which it is stored, proved, listed and ended.

`host pypi.org files.pythonhosted.org`, `command make deploy` or `outside git push`.
"""

from collections.abc import Iterable

SUBJECT = "keep:"  # before the rule, as the subject of a grant
LEVEL = "kept"  # that grant's
LONGEST = 180  # characters of a command, so that a subject stays within a name's limit
ONCE = ("allow", "deny")  # the options of a tool call's decision
OPTIONS = (*ONCE, "thread", "always")  # those of one that can be kept: a number keeps its sense
ALLOWING = ("allow", "thread", "always")


def for_hosts(hosts: Iterable[str]) -> str:
    return f"host {' '.join(hosts)}"


def for_command(command: str, *, outside: bool) -> str:
    return f"{'outside' if outside else 'command'} {command}"


def fits(command: str) -> bool:
    """Whether a person can read all of it on one line, just as it is."""
    return 0 < len(command) <= LONGEST and command.isprintable() and command == command.strip()


def is_rule(rule: str) -> bool:
    kind, _, rest = rule.partition(" ")
    return kind in ("host", "command", "outside") and fits(rest)


def short_id(rule: str) -> str:
    from hashlib import sha256

    return sha256(rule.encode()).hexdigest()[:6]


def is_named(rule: str, typed: str) -> bool:
    """By its id, one of its hosts, or its command."""
    word = typed.strip()
    return word.lower() in (short_id(rule), *hosts_in([rule])) or word == rule.partition(" ")[2]


def hosts_in(rules: Iterable[str]) -> tuple[str, ...]:
    return tuple(host for rule in rules if rule.startswith("host ") for host in rule.split()[1:])


def in_words(rule: str) -> str:
    """To follow "may"."""
    kind, _, rest = rule.partition(" ")
    if kind == "host":
        return f"reach {' and '.join(rest.split())}"
    return f"run exactly `{rest}` {'outside' if kind == 'outside' else 'in'} the sandbox"


def how_long(channel: str | None, thread: int | None) -> str:
    return f"in thread {thread} of #{channel}" if thread else "always"
