"""The wire protocol: JSON over one websocket.

`model` holds the objects, `events` what the relay pushes, `frames` the envelopes.
Every other module declares the operations of one feature, and the module of the same
name in `relay.server.api.ops` handles them.
"""

# Raised only by an incompatible change: both ends skip fields and events they do not know.
VERSION = 1
