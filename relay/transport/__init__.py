"""Getting calls to a relay and files across: what both clients stand on."""
