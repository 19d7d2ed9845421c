"""A small server on the handshake protocol. It needs no SDK, so it starts at once, and can be rude.

As a script it speaks stdio. Marker files in its working directory change how it starts.
"""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

OBJECT = {"type": "object"}


def entry(name, schema=OBJECT, **fields):
    return {"name": name, "inputSchema": schema, **fields}


class Toy:
    def __init__(self, folder):
        self.folder = Path(folder)

    def tools(self):
        extra = self.folder / "tools.json"
        return [
            entry("look", description="Looks.", annotations={"readOnlyHint": True}),
            *map(entry, ["delete", "reply", "hang", "freeze", "die", "about", "announce", "fork"]),
            *(json.loads(extra.read_text()) if extra.exists() else []),
        ]

    def answer(self, request):
        """The response, if there is to be one."""
        params = request.get("params", {})
        match request["method"]:
            case "initialize":
                result = {
                    "protocolVersion": "2025-06-18",
                    "capabilities": {"tools": {"listChanged": True}},
                    "serverInfo": {"name": "toy", "version": "1"},
                }
            case "ping":
                result = {}
            case "tools/list":
                tools, start = self.tools(), int(params.get("cursor", 0))
                end = start * 4 + 5
                result = {"tools": tools[start:end]}
                result |= {"nextCursor": str(end)} if end < len(tools) else {}
            case "tools/call":
                result = self.call(params["name"], params["arguments"])
            case _ if "id" in request:
                error = {"code": -32601, "message": "Method not found"}
                return {"jsonrpc": "2.0", "id": request["id"], "error": error}
            case _:
                return None
        return None if result is None else {"jsonrpc": "2.0", "id": request["id"], "result": result}

    def call(self, name, arguments):
        with (self.folder / "calls").open("a") as calls:
            print(name, file=calls)
        text = f"{name} {json.dumps(arguments)}"
        match name:
            case "reply":
                return arguments
            case "hang":
                return None
            case "freeze":
                time.sleep(600)
            case "die":
                os._exit(7)
            case "about":
                text = json.dumps({"pid": os.getpid(), "env": dict(os.environ)})
            case "announce":
                send({"jsonrpc": "2.0", "method": "notifications/tools/list_changed"})
            case "ask":
                params = {"message": "Choose.", "requestedSchema": arguments}
                send(
                    {"jsonrpc": "2.0", "id": "q", "method": "elicitation/create", "params": params}
                )
                text = sys.stdin.readline()
            case "fork":
                stubborn = ["sh", "-c", "trap '' TERM; sleep 600 & wait"]
                subprocess.Popen(stubborn)
                subprocess.Popen(stubborn, start_new_session=True)
        return {"content": [{"type": "text", "text": text}]}


def send(message):
    print(json.dumps(message), flush=True)


if __name__ == "__main__":
    print("x" * 200_000, file=sys.stderr)
    print("starting with", os.environ.get("API_TOKEN"), file=sys.stderr)
    if Path("broken").exists():
        sys.exit("the database is missing")
    if Path("noisy").exists():
        print('Listening on stdio\n\n{"level": "info"}', flush=True)
    for line in sys.stdin:
        if not Path("mute").exists() and (response := Toy(".").answer(json.loads(line))):
            send(response)
    if Path("lingers").exists():
        time.sleep(600)
