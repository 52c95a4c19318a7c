"""An MCP server whose one tool, `show`, reports the environment and job file it was given."""

import json
import os
import sys
from pathlib import Path


def result_of(request):
    match request["method"]:
        case "initialize":
            return {
                "protocolVersion": request["params"]["protocolVersion"],
                "capabilities": {"tools": {}},
                "serverInfo": {"name": "stub", "version": "1"},
            }
        case "tools/list":
            return {"tools": [{"name": "show", "inputSchema": {"type": "object"}}]}
        case "tools/call":
            job = Path(os.environ["PARTY_JOB"]).read_text()
            shown = [job, os.environ.get("PARTY_ACCESS"), os.environ.get("MEMORY_KEY")]
            shown.append(request["params"].get("arguments", {}).get("echo"))
            return {"content": [{"type": "text", "text": " ".join(filter(None, shown))}]}
    return None


for request in map(json.loads, sys.stdin):
    if "id" in request:
        result = result_of(request)
        reply = {"result": result} if result else {"error": {"code": -32601, "message": "unknown"}}
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)
