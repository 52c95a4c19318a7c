"""What a turn leaves behind: its outcome, change, steps and kept approvals."""
