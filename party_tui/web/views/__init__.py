"""The room as HTML."""
