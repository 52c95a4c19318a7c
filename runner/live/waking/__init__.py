"""Waking an idle session with a fixed notice, from the MCP server that it started."""
