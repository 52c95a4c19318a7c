"""A turn's steps on their way to the relay: `backlog` bounds them, and `recorder` sends them."""
