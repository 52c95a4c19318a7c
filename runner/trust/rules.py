"""The owner's proved rules for one agent: its grants, kept approvals, settings and name."""

from __future__ import annotations

from collections.abc import Iterable

from relay import limits, names
from relay.proofs import claims, naming
from relay.proofs.claims import Claim, Proof, Subjects
from relay.proofs.keys import Keys
from relay.protocol.model import LEVELS
from runner.trust.store import Store

CLOCKS_DIFFER = 10 * limits.MINUTE
_OUTDATED = "outdated:"  # opens the subject of a rule that an `always` has replaced


def rank(level: str) -> int:
    return LEVELS.index(level) if level in LEVELS else 0


def lowest(*levels: str) -> str:
    return min(levels, key=rank)


def highest(*levels: str) -> str:
    return max(levels, key=rank)


class Rules:
    def __init__(self, keys: Keys, store: Store) -> None:
        self._keys = keys
        self._store = store
        self._load()

    def learn(self, proofs: Iterable[str]) -> None:
        """Keep those that are the owner's, for this agent, and newer than what it has."""
        read = [(proof, text) for text in proofs if (proof := claims.read(text))]
        for proof, text in sorted(read, key=lambda pair: pair[0].claim.at):
            claim = proof.claim
            newer = [
                subject
                for subject in claim.subjects
                if subject not in self._rules or self._rules[subject].at < claim.at
            ]
            if newer and claim.scope == claims.STANDING and self.binds(proof):
                for subject in newer:
                    if claim.kind != "rule" and (old := self._rule_set_for(subject)):
                        proved = self._store.rules()[subject]
                        self._store.keep_rule(_OUTDATED + subject, old.at, proved)
                    self._store.keep_rule(subject, claim.at, text)
                self._store.sync()
                self._load()

    def binds(self, proof: Proof) -> bool:
        """Whether the owner, or this very machine, made it for this agent or for its worker."""
        claim = proof.claim
        named = self.is_named(claim, worker=False) or self.is_named(claim, worker=True)
        return named and not claim.terms and proof.is_under(self._keys.secret)

    def is_named(self, claim: Claim, *, worker: bool) -> bool:
        """By the name that it provably had when the claim was made."""
        return any(
            naming.includes(claim.to, names.worker_name(name) if worker else name, self._keys.org)
            for name, since, until in self._names
            if since - CLOCKS_DIFFER <= claim.at <= until
        )

    @property
    def name(self) -> str:
        return self._names[-1][0]

    def value(self, subject: str) -> str | None:
        rule = self._rules.get(subject)
        return rule.value if rule and rule.value != "default" else None

    def last_ruled(self, subject: str) -> float:
        return self._rules[subject].at if subject in self._rules else 0

    def last_set(self, subject: str) -> float:
        """When the owner last set its level outright, which ends its approvals for threads."""
        rule = self._rule_set_for(subject) or self._rules.get(_OUTDATED + subject)
        return rule.at if rule else 0

    def _rule_set_for(self, subject: str) -> Claim | None:
        rule = self._rules.get(subject)
        return rule if rule and rule.kind == "rule" else None

    def level(self, subjects: Subjects) -> str:
        """The nearest grant wins."""
        if granted := next(filter(None, map(self.value, subjects)), None):
            return granted
        if claims.OWN in subjects:
            return "workspace-write"
        is_colleague = self._keys.colleagues and f"*@{self._keys.org}" in subjects
        return "read-only" if is_colleague else "ask"

    def outsiders(self, needed: str) -> dict[str, str]:
        """The subjects that may ask without the owner's approval, and at which level."""
        subjects = [f"*@{self._keys.org}", *self._rules]
        levels = {one: self.level((one,)) for one in subjects if one[:1] == "*" or one.isdigit()}
        return {one: level for one, level in levels.items() if rank(level) >= rank(needed)}

    def _load(self) -> None:
        stored = self._store.rules().items()
        self._rules = {one: proof.claim for one, text in stored if (proof := claims.read(text))}
        renames = [rule for one, rule in self._rules.items() if one.startswith(claims.NAME)]
        self._names = [(self._keys.agent, 0.0, float("inf"))]
        for rename in sorted(renames, key=lambda rule: rule.at):
            self._names[-1] = (*self._names[-1][:2], rename.at)
            self._names.append((rename.value, rename.at, float("inf")))
