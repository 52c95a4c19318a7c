"""A token bucket that holds ten seconds' worth."""

from dataclasses import dataclass

_BURST_SECONDS = 10


@dataclass(slots=True)
class Bucket:
    spent: float = 0
    at: float = 0

    def take(self, per_second: float, now: float, cost: float = 1) -> bool:
        """One that costs more than is left still passes, and the next waits the longer."""
        self.spent = max(0, self.spent - (now - self.at) * per_second)
        self.at = now
        if self.spent + 1 > per_second * _BURST_SECONDS:
            return False
        self.spent += cost
        return True
