"""Child processes: their environment, their pipes, and ending them all."""
