"""The small repository that the demo's agents work in, and what they change in it."""

import subprocess
from contextlib import suppress
from pathlib import Path

MONEY = """\
from decimal import Decimal

SYMBOLS = {"EUR": "€", "JPY": "¥", "KWD": "KD"}


def parse_amount(text: str, currency: str) -> int:
    # The amount in cents.
    units, cents = text.split(".")
    return int(units) * 100 + int(cents)


def format_amount(amount: int, currency: str) -> str:
    value = Decimal(amount).scaleb(-2)
    return f"{SYMBOLS[currency]}{value}"
"""

FIXED_MONEY = """\
from decimal import Decimal

SYMBOLS = {"EUR": "€", "JPY": "¥", "KWD": "KD"}
DECIMALS = {"EUR": 2, "JPY": 0, "KWD": 3}


def parse_amount(text: str, currency: str) -> int:
    # The amount in the currency's minor unit.
    return int(Decimal(text).scaleb(DECIMALS[currency]))


def format_amount(amount: int, currency: str) -> str:
    value = Decimal(amount).scaleb(-DECIMALS[currency])
    return f"{SYMBOLS[currency]}{value}"
"""

ORDERS = """\
from hooks.money import parse_amount


def on_order(event: dict) -> Order:
    cents = parse_amount(event["amount"], event["currency"])
    return Order(event["order"], total=cents)
"""

FIXED_ORDERS = ORDERS.replace("cents", "minor")

TESTS = """\
from hooks.money import parse_amount


def test_each_currency_has_its_own_decimals():
    assert parse_amount("1200", "JPY") == 1200
    assert parse_amount("19.90", "EUR") == 1990
"""

SEND = """\
def notify(db, hook):
    post(hook.url, hook.body)
"""

SEND_IN_PLACE = """\
def notify(db, hook):
    for attempt in range(5):
        if post(hook.url, hook.body).ok:
            break
        sleep(random() * 2**attempt)
"""

SEND_BY_OUTBOX = """\
def notify(db, hook):
    db.outbox.add(hook, due=now())
"""

OUTBOX = """\
def deliver(db):
    for row in db.outbox.due():
        if post(row.url, row.body).ok:
            row.delete()
        else:
            row.back_off(most=HOUR)
"""

_FILES = {"hooks/money.py": MONEY, "hooks/orders.py": ORDERS, "hooks/send.py": SEND}
_GIT_STEPS = (
    ("init", "--template=", "--initial-branch=main"),
    ("config", "user.name", "Demo"),
    ("config", "user.email", "demo@example.org"),
    ("config", "commit.gpgSign", "false"),
    ("config", "core.hooksPath", ".git/hooks"),
    ("add", "."),
    ("commit", "--message=Take orders by webhook"),
)


def create(folder: Path) -> None:
    """Without git the demo still plays, with no changes to show."""
    for name, text in _FILES.items():
        write(folder / name, text)
    with suppress(OSError, subprocess.CalledProcessError):
        for words in _GIT_STEPS:
            subprocess.run(["git", *words], cwd=folder, check=True, capture_output=True)


def write(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, "utf-8")
