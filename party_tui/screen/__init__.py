"""The Textual app, in layers. Each imports only from those below it.

launch, app   start it
commands      what keys and slash commands do
main          the main screen: the frame, the bars and the composer
panes         its lists
dialogs       what opens over it
widgets       what both are built from
host, table   what a widget may ask of the main screen; the table of commands
text          the room's objects as styled lines
terminal      escape sequences, and Textual's private API
"""
