"""The one error that every part raises, and every face shows."""

# What to do next, as data: `op` names its kind, and the other keys are its arguments.
NextStep = dict[str, str | int]


def next_step(op: str, /, **arguments: str | int | None) -> NextStep:
    """One of the kinds in `relay.advice`. An argument that is empty is left out."""
    return {"op": op, **{name: value for name, value in arguments.items() if value}}


class Refusal(Exception):
    """A stable `code` for programs, the cause in `message`, and what to do `next`.

    A message that more than one face can show names no command, flag, key or tool: each face
    words `next` in its own terms. `str()` does that for Python.
    """

    def __init__(self, code: str, message: str, next: NextStep | None = None) -> None:
        super().__init__(code, message, next)
        self.code = code
        self.message = message
        self.next = next

    def __str__(self) -> str:
        from relay.advice.python import PYTHON

        return PYTHON.explain(self)

    @property
    def is_temporary(self) -> bool:
        """Whether the same call may work a little later."""
        return self.code in ("unreachable", "storage_full", "rate_limited", "internal")

    @property
    def exit_status(self) -> int:
        return _EXIT_STATUS.get(self.code, 1)


class Unconfirmed(Refusal):
    """The link was lost after a write had gone out, so it may have been done.

    Repeating it under `key` is safe.
    """

    key = ""


_EXIT_STATUS = {
    "usage": 2,
    "not_signed_in": 3,
    "forbidden": 3,
    "unreachable": 4,
    "certificate_mismatch": 4,
    "bad_proxy": 4,
    "timeout": 5,
}
