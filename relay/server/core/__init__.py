"""The room's state, its connections, its timers and the group commit."""
