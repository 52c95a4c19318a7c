"""Taking things out of the room: members that leave, erased messages, and what has aged."""
