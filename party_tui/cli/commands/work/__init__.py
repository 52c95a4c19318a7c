"""The work board, decisions and wrap-ups."""
