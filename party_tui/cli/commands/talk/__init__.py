"""Sending, reading and waiting."""
