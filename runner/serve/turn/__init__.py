"""One job, from the relay's offer to the receipt for its outcome."""
