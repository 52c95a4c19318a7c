"""A git worktree for each thread: making one whole, and removing one that holds nothing."""
