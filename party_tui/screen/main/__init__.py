"""The main screen: panes in a frame, bars around them, and the composer below."""
