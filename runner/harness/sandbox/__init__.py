"""What a turn may reach, whichever CLI enforces it."""
