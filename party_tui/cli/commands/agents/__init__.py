"""Serving agents, and setting what they may do."""
