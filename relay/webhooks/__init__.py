"""What a webhook is sent, and how. Nothing here knows the room."""
