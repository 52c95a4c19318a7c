"""Web Push: what is pushed to a device, and how."""
