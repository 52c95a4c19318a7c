"""Every harness, and what it can do. Ask a spec for a capability, never for its name.

Commands read this to build their arguments, so it imports no harness.
"""

from typing import NamedTuple

SANDBOX_OPTIONS = ("--allow-host", "--allow-read")
MODEL_OPTIONS = ("--model", "--session", "--mcp-config")
EFFORTS = ("low", "medium", "high", "xhigh", "max")


class HarnessSpec(NamedTuple):
    name: str  # as `--runner` takes it
    implementation: str  # "module:Class"; a leading dot stands for `runner.harness`
    program: str | None = None  # looked for on PATH; None if the user names it after `--`
    sandbox: bool = False  # it enforces the tiers
    sessions: bool = False  # it reads a prompt, and a turn can go on where another left off
    steering: bool = False  # a running turn takes more text
    approvals: bool = False  # it asks before a call that its tier does not allow
    images: bool = False  # it shows the model an attached picture
    tells_every_call: bool = False  # no tool runs without a step
    keeps_model: bool = False  # given no model, a session may go on with its last
    cost: bool = False  # it reports dollars, not only tokens
    live: bool = False  # `party setup` can join a session that a person has open
    options: tuple[str, ...] = ()  # of the flags of `party serve` that not every harness takes
    resume: tuple[str, ...] = ()  # opens a session for a person; its id follows
    status_components: tuple[str, ...] = ()  # what its provider's status page calls it
    efforts: tuple[str, ...] = ()  # what `Turn.effort` may be

    def takeover_argv(self, session: str) -> list[str] | None:
        """What continues a session in the CLI's own interface, if anything does."""
        return [self.program, *self.resume, session] if self.program and self.resume else None


def _acp(name: str, program: str | None, resume: tuple[str, ...] = ()) -> HarnessSpec:
    """An agent that speaks the Agent Client Protocol. Its asking is no sandbox."""
    return HarnessSpec(
        name,
        ".acp.harness:Acp",
        program,
        sessions=True,
        approvals=True,
        images=True,
        keeps_model=name != "gemini",
        options=("--model", "--mcp-config"),
        resume=resume,
    )


_SPECS = (
    HarnessSpec(
        "claude",
        ".claude.harness:Claude",
        program="claude",
        sandbox=True,
        sessions=True,
        steering=True,
        approvals=True,
        images=True,
        tells_every_call=True,
        cost=True,
        live=True,
        options=(*MODEL_OPTIONS, *SANDBOX_OPTIONS),
        resume=("--resume",),
        status_components=("Claude Code",),
        efforts=EFFORTS,
    ),
    HarnessSpec(
        "codex",
        ".codex.harness:Codex",
        program="codex",
        sandbox=True,
        sessions=True,
        steering=True,
        approvals=True,
        images=True,
        live=True,
        options=(*MODEL_OPTIONS, *SANDBOX_OPTIONS),
        # It cannot load our permission profile, and its daemon would keep the session locked.
        resume=("resume", "--no-daemon", "--sandbox", "workspace-write"),
        status_components=("Codex", "Codex API", "CLI"),
        efforts=(*EFFORTS, "ultra"),
    ),
    _acp("gemini", "gemini", resume=("--resume",)),
    _acp("opencode", "opencode", resume=("--session",)),
    _acp("qwen", "qwen", resume=("--resume",)),
    _acp("copilot", "copilot", resume=("--resume",))._replace(efforts=EFFORTS),
    _acp("acp", None),
    HarnessSpec("command", ".command:Command"),
)

HARNESSES = {spec.name: spec for spec in _SPECS}
# Those that need no more than their name to be served.
CODING_CLIS = {spec.name: spec for spec in _SPECS if spec.program}


def installed() -> list[HarnessSpec]:
    from shutil import which

    return [spec for spec in _SPECS if spec.program and which(spec.program)]
