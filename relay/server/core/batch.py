"""Group commit: many steps, one sync, and nothing leaves the relay before it."""

from __future__ import annotations

import logging
import sqlite3
from collections.abc import Callable
from typing import NamedTuple

from relay.errors import Refusal
from relay.store.database import Store

log = logging.getLogger("relay")


class Step(NamedTuple):
    """One request or timer. `do` may run twice, so all that it changes must be undoable."""

    do: Callable[[], object]
    refused: Callable[[Refusal], object]


class Batch:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._steps: list[Step] = []
        self._effects: list[Callable[[], object]] = []
        self.storage_failing = False

    def after_commit(self, effect: Callable[[], object]) -> None:
        self._effects.append(effect)

    def run(self, step: Step) -> None:
        self._steps.append(step)
        try:
            self._attempt(step)
        except sqlite3.OperationalError:
            self._redo_one_by_one()

    def commit(self) -> None:
        try:
            self._commit()
        except sqlite3.OperationalError:
            self._redo_one_by_one()

    def _attempt(self, step: Step) -> None:
        effects = len(self._effects)
        self._store.begin_step()
        try:
            step.do()
        except sqlite3.OperationalError:
            raise
        except Exception as error:
            self._store.undo_step()
            del self._effects[effects:]
            step.refused(error if isinstance(error, Refusal) else _internal(error))
        else:
            self._store.keep_step()

    def _commit(self) -> None:
        wrote = self._store.db.in_transaction
        self._store.commit()
        if wrote and self.storage_failing:
            self.storage_failing = False
            log.warning("storage works again")
        self._steps.clear()
        self._run_effects()

    def _run_effects(self) -> None:
        effects, self._effects = self._effects, []
        for effect in effects:
            effect()

    def _redo_one_by_one(self) -> None:
        """The disk refused the group. Find out whose fault it was, and let the others through."""
        steps, self._steps = self._steps, []
        self._abandon()
        for step in steps:
            try:
                self._attempt(step)
                self._commit()
            except sqlite3.OperationalError as error:
                self._abandon()
                if not self.storage_failing:
                    self.storage_failing = True
                    log.error("cannot write to %s: %s", self._store.path, error)
                step.refused(_storage_full(error))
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
