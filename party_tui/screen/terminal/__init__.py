"""Talking to the terminal itself, below Textual's widgets."""
