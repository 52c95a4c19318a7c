"""Channels, their charters and roles."""
