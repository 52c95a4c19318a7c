"""Group commit: many units, one sync, and nothing leaves the relay before it."""

from __future__ import annotations

import logging
import sqlite3
from collections.abc import Callable
from typing import NamedTuple

from relay.errors import Refusal
from relay.store.database import Store

log = logging.getLogger("relay")


class Unit(NamedTuple):
    """One request or timer. `do` may run twice, so all that it changes must be undoable."""

    do: Callable[[], object]
    refused: Callable[[Refusal], object]


class Batch:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._units: list[Unit] = []
        self._effects: list[Callable[[], object]] = []
        self.storage_failing = False

    def after_commit(self, effect: Callable[[], object]) -> None:
        self._effects.append(effect)

    def run(self, unit: Unit) -> None:
        self._units.append(unit)
        try:
            self._attempt(unit)
        except sqlite3.OperationalError:
            self._redo_one_by_one()

    def commit(self) -> None:
        try:
            self._commit()
        except sqlite3.OperationalError:
            self._redo_one_by_one()

    def _attempt(self, unit: Unit) -> None:
        effects = len(self._effects)
        self._store.begin_unit()
        try:
            unit.do()
        except sqlite3.OperationalError:
            raise
        except Exception as error:
            self._store.undo_unit()
            del self._effects[effects:]
            unit.refused(error if isinstance(error, Refusal) else _internal(error))
        else:
            self._store.keep_unit()

    def _commit(self) -> None:
        wrote = self._store.db.in_transaction
        self._store.commit()
        if wrote and self.storage_failing:
            self.storage_failing = False
            log.warning("storage works again")
        self._units.clear()
        self._run_effects()

    def _run_effects(self) -> None:
        effects, self._effects = self._effects, []
        for effect in effects:
            effect()

    def _redo_one_by_one(self) -> None:
        """The disk refused the group. Find out whose fault it was, and let the others through."""
        units, self._units = self._units, []
        self._abandon()
        for unit in units:
            try:
                self._attempt(unit)
                self._commit()
            except sqlite3.OperationalError as error:
                self._abandon()
                if not self.storage_failing:
                    self.storage_failing = True
                    log.error("cannot write to %s: %s", self._store.path, error)
                unit.refused(_storage_full(error))
                self._run_effects()

    def _abandon(self) -> None:
        self._store.rollback()
        self._effects.clear()


def _storage_full(error: Exception) -> Refusal:
    return Refusal(
        "storage_full",
        f"The relay cannot write to its disk ({error}), so nothing was stored. "
        "Ask its operator to make room, then try again.",
    )


def _internal(error: Exception) -> Refusal:
    log.error("a request failed and was undone", exc_info=error)
    return Refusal(
        "internal", "The relay hit a bug, and stored nothing of this request. Its log says more."
    )
