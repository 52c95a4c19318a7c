"""Identities, invites and tokens."""
