"""Who this machine is on each relay: the party home, its tokens, and joining."""
