"""One open tab: what it shows, and what it may ask for."""
