"""The relay's process: sockets, TLS, signals, and its data folder."""
