"""qwen is told to load nothing from a project's `.env`."""

import json
import sys

from tests.harness.conftest import put


async def test_each_name_in_it_is_excluded(make_agent, workspace, tmp_path):
    shows = f'#!{sys.executable}\nimport os, shutil\nshutil.copy(os.environ["%s"], "given.json")'
    put(tmp_path / "bin/qwen", shows % "QWEN_CODE_SYSTEM_SETTINGS_PATH", 0o755)
    put(workspace / ".env", "\ufeffOPENAI_BASE_URL=x\r\nexport DB.URL\u00a0 = y\r\nthird: z")
    put(tmp_path / ".env", "ABOVE=1")
    agent = make_agent("qwen", {"PATH": str(tmp_path / "bin"), "HOME": str(tmp_path / "home")})

    await agent.run("hi")

    excluded = json.loads((workspace / "given.json").read_text())["advanced"]["excludedEnvVars"]
    assert {"ABOVE", "DB.URL", "OPENAI_BASE_URL", "third"} <= set(excluded)
