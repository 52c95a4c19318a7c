"""Everything that the screen can do. Each module adds its rows to `screen.table`."""

# In the order of the help.
# ruff: noqa: F401, I001
from . import moving, writing, messages, turns, changes, attachments
from . import agents, machines, grants, channels, charter, local, general
