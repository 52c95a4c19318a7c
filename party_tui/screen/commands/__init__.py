"""Everything that the screen can do. Each module adds its rows to `screen.table`."""

# In the order of the help.
from . import moving, writing, messages, attachments, changes, agents, channels, charter, general  # noqa: F401, I001
