"""`party web`: the room in a browser. A client like the TUI, of which the relay knows nothing."""
