"""An agent that speaks the protocol, and misbehaves in the way that its argument names."""

import json
import os
import subprocess
import sys
import time

HOW = sys.argv[1]
ABLE = {"sessionCapabilities": {"resume": {}}, "mcpCapabilities": {"http": True}}
opening = None


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def update(**fields):
    send(method="session/update", params={"sessionId": "s/1", "update": fields})


def say(text, **more):
    update(sessionUpdate="agent_message_chunk", content={"type": "text", "text": text}, **more)


def ask(method, **params):
    send(id="mine", method=method, params=params)
    return json.loads(sys.stdin.readline())


def prompt(text):
    if HOW == "crashes":
        subprocess.run(text, shell=True, stdin=subprocess.DEVNULL)
        sys.exit("out of memory")
    if HOW == "hangs":
        subprocess.run(text, shell=True, stdin=subprocess.DEVNULL)
        time.sleep(600)
    if HOW == "babbles":
        os.write(1, b'\xff\x00 not json\n[1]\n{"id": 99, "result": 1}\n{"method": 5}\n{"id": []}\n')
        send(method="session/update", params=[1])
        update(sessionUpdate="tool_call", kind=[], rawInput=5, content="x", locations=[1])
        update(
            sessionUpdate="plan", entries=[1, {"status": []}, {"content": "a", "status": "pending"}]
        )
        update(sessionUpdate="agent_message_chunk", content=None)
    if HOW == "is terse":  # it leaves out all that it may
        update(sessionUpdate="tool_call", toolCallId="1", title="Run", kind="execute")
        update(sessionUpdate="tool_call_update", toolCallId="1", rawInput={"command": "make"})
        say("It is ", messageId="a")
        update(sessionUpdate="tool_call_update", toolCallId="1", status="completed")
        say("built.", messageId="a")
        say("Also: ", messageId="b")
    if HOW == "takes a string":
        call = {"toolCallId": "1", "title": "Tidy up", "kind": "execute", "rawInput": "rm -r src"}
        ask("session/request_permission", toolCall=call, options=[])
    if HOW == "counts":
        say("", _meta={"usage": {"inputTokens": 10, "outputTokens": 2}})
    if HOW == "resumes":
        text = json.dumps(opening)
    say(str(ask("fs/read_text_file")["error"]["code"]) if HOW == "asks" else text)
    return {"stopReason": {"refuses": "refusal", "stops": "cancelled"}.get(HOW, "end_turn")}


while HOW == "is no agent":
    print("Usage: agent [options]", flush=True)
    time.sleep(600)

while line := sys.stdin.readline():
    request = json.loads(line)
    match request.get("method"):
        case "initialize":
            if HOW == "asks":
                ask("unheard/of")
            hello = {"protocolVersion": 2 if HOW == "is newer" else 1}
            hello["agentCapabilities"] = ABLE if HOW == "resumes" else {}
            send(id=request["id"], result=hello)
        case "session/new" if HOW == "is signed out":
            send(id=request["id"], error={"code": -32000, "message": "Authentication required"})
        case "session/new" | "session/resume":
            opening = request
            send(id=request["id"], result={"sessionId": "s/1"})
        case "session/prompt":
            send(id=request["id"], result=prompt(request["params"]["prompt"][-1]["text"]))
        case "session/set_model":
            send(id=request["id"], error={"code": -32601, "message": "Method not found"})
