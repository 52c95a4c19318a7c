"""Claude Code, driven through `claude -p`."""
