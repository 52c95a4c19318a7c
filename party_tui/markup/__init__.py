"""How text is read for display, for every face. Nothing here knows a terminal or a page."""
