"""Two real agents that speak the Agent Client Protocol, installed for the tests alone."""

import functools

from tests import agent_clis

PINS = {"@google/gemini-cli": "0.72.0", "@github/copilot": "1.0.102"}
PREFIX = agent_clis.PREFIX.with_name("acp-agents")


@functools.cache
def install():
    return agent_clis.install_in(PREFIX, PINS)


def clean_environment(mock, agent, home):
    """A whole environment: a new HOME, our copy of the agent, and the mock as its provider."""
    try:
        path = install()
    except agent_clis.Unavailable as reason:
        agent_clis.go_without(reason)
    # copilot unpacks 235 MB of itself at its first start.
    cache = {"COPILOT_CACHE_HOME": str(PREFIX / "cache"), "COPILOT_AUTO_UPDATE": "false"}
    return {"PATH": path, "LANG": "C.UTF-8", **cache, **mock.acp_env(agent, home)}


if __name__ == "__main__":
    print(install())
