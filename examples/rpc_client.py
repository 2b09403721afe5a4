"""Drive `nbsolve rpc` from another program: repair a file, follow the events, and apply the fix."""

import json
import subprocess
import sys
import tempfile
from itertools import count
from pathlib import Path

ids = count(1)


def call(server, method, **params):
    request = {"jsonrpc": "2.0", "id": next(ids), "method": method, "params": params}
    print(json.dumps(request), file=server.stdin, flush=True)
    for message in map(json.loads, server.stdout):
        if message.get("method") == "event" and message["params"]["text"]:
            print(" ", message["params"]["text"])
        elif "error" in message:
            sys.exit(message["error"]["message"])
        elif message.get("id") == request["id"]:
            return message["result"]
    sys.exit("nbsolve has ended.")


command = [sys.executable, "-m", "nbsolve", "rpc"]
with (
    tempfile.TemporaryDirectory() as folder,
    subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as server,
):
    Path(folder, "area.py").write_text("def area(width, height):\n    return width * hieght\n")
    Path(folder, "check.py").write_text("from area import area\n\nassert area(2, 3) == 6\n")
    result = call(server, "solve", workspace=folder, check=["python check.py"], model="none")
    print(result["diff"])
    call(server, "apply", id=result["session"])
    print(Path(folder, "area.py").read_text())
