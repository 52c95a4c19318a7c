"""What a client knows of the room, and how it stays current. Shared by every face:
nothing here knows a terminal, a key or Textual.
"""
