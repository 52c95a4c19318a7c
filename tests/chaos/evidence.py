"""What a run leaves for the audit."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field


@dataclass
class Evidence:
    acknowledged: dict = field(default_factory=dict)  # the seq that a send returned, by its body
    posted: list = field(default_factory=list)  # the bodies that were typed into the page
    reposted: int = 0
    followed: list = field(default_factory=list)  # the seqs that a follower was given
    history: list = field(default_factory=list)
    retried: Counter = field(default_factory=Counter)  # by (agent, seq)
    killed: Counter = field(default_factory=Counter)  # by agent
    interrupted: Counter = field(default_factory=Counter)  # by agent
    faults: Counter = field(default_factory=Counter)
    records: Counter = field(default_factory=Counter)  # by (event, agent, seq, turn)
    last_run: dict = field(default_factory=dict)  # the job that last reached its end, by seq
    models: tuple = ()  # the agents that are a real CLI
    conversations: list = field(default_factory=list)  # the `Told`s in each request to the model
    steps: dict = field(default_factory=dict)  # as their owner reads them, by seq
    written: dict = field(default_factory=dict)  # the files that jobs left, by (agent, name)
    carried: dict = field(default_factory=lambda: defaultdict(list))  # changes' seqs, likewise
    applied: dict = field(default_factory=dict)  # the files that changes made in a clone, likewise
    refused: list = field(default_factory=list)
    crashes: list = field(default_factory=list)
    orphans: list = field(default_factory=list)
    seconds: float = 0

    def deliveries(self):
        """Each that wakes an agent, between its message and that agent's name."""
        for message in self.history:
            for delivery in message.deliveries:
                if delivery.wakes:
                    yield message, delivery, delivery.to.partition("@")[0]
