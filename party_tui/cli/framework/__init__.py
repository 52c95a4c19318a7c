"""What every command stands on: declaring, parsing, connecting and printing."""
