"""What an agent's own machine can prove, whatever the relay says.

`checker` is the way in. `assessment` decides whether a job may start and at which level, and
`verifier` whether one proof holds. `rules` are the owner's grants, and `store` remembers them and
what has run. `live` puts the same check in front of a live session.
"""
