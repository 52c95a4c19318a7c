"""The protocol, its clients, and the relay that holds the state."""

__version__ = "0.2.0"
