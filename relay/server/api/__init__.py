"""From frames to handlers: who may call what, and what follows a call."""
