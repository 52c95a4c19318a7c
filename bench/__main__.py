"""Prints a Markdown table. `python -m bench wake cli` runs only those sections."""

import asyncio
import importlib
import inspect
import os
import platform
import sqlite3
import sys

SECTIONS = (
    "wake",
    "messages",
    "commands",
    "footprint",
    "tui",
    "review",
    "watching",
    "steps",
    "growth",
    "changes",
    "stalls",
    "transfers",
    "far",
    "slow",
    "web",
)


def figure(value, unit):
    return f"{value:,.0f} {unit}" if value >= 100 else f"{value:.3g} {unit}"


def show(name, measured, floor, target, unit):
    """With a floor the target is a ratio to it, and without one a figure. Rates must reach it."""
    score = measured / floor if floor else measured
    cells = [name, figure(measured, unit), "", "", ""]
    if floor:
        cells[2:4] = figure(floor, unit), f"{score:.2f}×"
    if target is not None:
        met = score >= target if unit == "/s" else score <= target
        cells[4] = (f"{target:g}×" if floor else figure(target, unit)) + ("" if met else ", missed")
    print("|", " | ".join(cells), "|", flush=True)


async def show_all(rows):
    async for row in rows:
        show(*row)


def main(sections):
    if unknown := set(sections) - set(SECTIONS):
        sys.exit(f"No such section: {', '.join(unknown)}. Choose from {', '.join(SECTIONS)}.")
    print(
        f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores, "
        f"Python {platform.python_version()}, SQLite {sqlite3.sqlite_version}\n\n"
        "| Path | Measured | Floor | Ratio | Target |\n| --- | --- | --- | --- | --- |"
    )
    for section in sections:
        rows = importlib.import_module(f"bench.{section}").rows()
        if inspect.isasyncgen(rows):
            asyncio.run(show_all(rows))
        else:
            for row in rows:
                show(*row)


main(sys.argv[1:] or SECTIONS)
