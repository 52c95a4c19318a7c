"""Putting a change into a checkout or on a branch, and what to do when it does not fit."""
