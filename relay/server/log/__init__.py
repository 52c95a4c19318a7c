"""Each channel's log: messages, their files, and the limits on both."""
