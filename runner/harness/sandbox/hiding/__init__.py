"""What a turn may not read, though it lies in its workspace."""
