"""Who may use the page: its address, pairing codes, and paired devices."""
