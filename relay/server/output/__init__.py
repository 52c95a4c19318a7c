"""All that leaves the relay: replies, events, jobs and webhooks, each built by a `Viewer`."""
