"""One agent's process, with the one session that it serves."""

from relay import __version__
from runner.harness.base import BadConfig, Turn, Usage
from runner.harness.model import StaleSession
from runner.harness.process.cli import Json
from runner.harness.process.rpc import Peer, RpcError
from runner.harness.process.supervisor import Child

VERSION = 1
AUTH_REQUIRED = -32000


class Session:
    def __init__(self, peer: Peer, servers: list[Json]) -> None:
        self.peer = peer
        self.id = ""
        self.version = ""  # the agent's own
        self.takes_images = False
        self.model: str | None = None
        self.tokens = Usage()  # as it last reported them
        self._servers = servers
        self._transports: Json = {}

    @property
    def child(self) -> Child:
        return self.peer.child

    async def open(self, turn: Turn, model: str | None) -> None:
        client = {"name": "party-tui", "version": __version__}
        hello = {"protocolVersion": VERSION, "clientCapabilities": {}, "clientInfo": client}
        said = await self.peer.call("initialize", hello)
        if (version := said.get("protocolVersion")) != VERSION:
            raise BadConfig(
                f"The agent speaks version {str(version)[:20]} of the Agent Client Protocol, and "
                f"this runner {VERSION}. Update whichever is older."
            )
        able = table(said, "agentCapabilities")
        self.version = str(table(said, "agentInfo").get("version", ""))
        self.takes_images = bool(table(able, "promptCapabilities").get("image"))
        self._transports = table(able, "mcpCapabilities")
        place = {"cwd": turn.workspace, "mcpServers": list(filter(self.can_use, self._servers))}
        if turn.session:
            opened = await self._load(turn.session, place, able)
        else:
            opened = await self.peer.call("session/new", place)
        if not isinstance(session := turn.session or opened.get("sessionId"), str):
            raise RpcError("it gave its session no id")
        self.id = session
        await self._choose(model, opened)

    def can_use(self, server: Json) -> bool:
        """Once it is open. Every agent starts programs, and each says which URLs it takes."""
        return "type" not in server or bool(self._transports.get(server["type"]))

    async def _load(self, session: str, place: Json, able: Json) -> Json:
        if able.get("loadSession"):
            method = "session/load"
        elif table(able, "sessionCapabilities").get("resume") is not None:
            method = "session/resume"
        else:
            raise StaleSession
        try:
            return await self.peer.call(method, place | {"sessionId": session})
        except RpcError as error:
            if error.code == AUTH_REQUIRED:
                raise
            raise StaleSession from None  # no two agents give that the same code

    async def _choose(self, model: str | None, opened: Json) -> None:
        options = (one for one in opened.get("configOptions") or () if isinstance(one, dict))
        option = next((one for one in options if one.get("category") == "model"), {})
        current = option.get("currentValue") or table(opened, "models").get("currentModelId")
        self.model = model or (current if isinstance(current, str) else None)
        if not model or model == current:
            return
        try:
            if option:
                choice = {"sessionId": self.id, "configId": option.get("id"), "value": model}
                await self.peer.call("session/set_config_option", choice)
            else:
                await self.peer.call("session/set_model", {"sessionId": self.id, "modelId": model})
        except RpcError as error:
            raise BadConfig(f"The agent cannot use the model {model}: {error}.") from None


def table(fields: Json, key: str) -> Json:
    """An agent may send anything."""
    value = fields.get(key)
    return value if isinstance(value, dict) else {}
