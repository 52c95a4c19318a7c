"""What a home keeps for one served agent: its journal and its model sessions."""
