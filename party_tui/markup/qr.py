"""QR codes."""

_QUIET_ZONE = 2


def modules(text: str) -> list[list[bool]]:
    """Rows of squares, true where dark, with the light margin that a scanner needs."""
    import segno

    code = segno.make_qr(text, error="l")
    return [list(map(bool, row)) for row in code.matrix_iter(border=_QUIET_ZONE)]


def lines(text: str) -> list[str]:
    """For a terminal, two rows to a line. Show them in black on white."""
    rows = modules(text)
    rows.append([False] * len(rows))  # their number is always odd
    return [
        "".join(" ▄▀█"[2 * upper + lower] for upper, lower in zip(*pair, strict=True))
        for pair in zip(rows[::2], rows[1::2], strict=True)
    ]
