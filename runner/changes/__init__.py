"""A turn's change: taking it from a repository, reading it, and putting it into another."""
