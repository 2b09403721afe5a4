"""A real Jupyter kernel, driven as a front end drives it."""

import json
import sys
from dataclasses import dataclass, field

from jupyter_client import KernelManager
from jupyter_client.kernelspec import KernelSpec


@dataclass
class Ran:
    error: str = ""
    text: str = ""
    displays: list = field(default_factory=list)  # each as it finally stands
    messages: list = field(default_factory=list)
    inserted: list = field(default_factory=list)

    @property
    def html(self):
        return "".join(bundle.get("text/html", "") for bundle in self.displays)


class Kernel:
    def __init__(self, folder, python=sys.executable):
        self.manager = KernelManager(transport="ipc", ip=str(folder.parent / "k"))
        argv = [
            str(python),
            "-m",
            "ipykernel_launcher",
            "-f",
            "{connection_file}",
            "--HistoryManager.enabled=False",
        ]
        self.manager._kernel_spec = KernelSpec(argv=argv, language="python")
        self.folder = folder

    def __enter__(self):
        self.manager.start_kernel(cwd=str(self.folder))
        self.client = self.manager.client()
        self.client.start_channels()
        self.client.wait_for_ready(60)
        return self

    def __exit__(self, *_):
        self.client.stop_channels()
        self.manager.shutdown_kernel(now=True)

    def run(self, code, on_message=lambda message: None, timeout=600):
        ran, places = Ran(), {}

        def receive(message):
            kind, content = message["msg_type"], message["content"]
            ran.messages.append(message)
            if kind == "stream":
                ran.text += content["text"]
            elif kind == "update_display_data":
                ran.displays[places[content["transient"]["display_id"]]] = content["data"]
            elif kind in ("display_data", "execute_result"):
                places[content.get("transient", {}).get("display_id")] = len(ran.displays)
                ran.displays.append(content["data"])
            on_message(message)

        reply = self.client.execute_interactive(
            code, output_hook=receive, timeout=timeout, stop_on_error=False, allow_stdin=False
        )
        if reply["content"]["status"] == "error":
            ran.error = f"{reply['content']['ename']}: {reply['content']['evalue']}"
        ran.inserted = [item["text"] for item in reply["content"].get("payload", ()) if "text" in item]
        return ran

    def value(self, expression):
        """An expression's value through JSON. It is no cell, so it does not count as the newest one."""
        wrapped = f"__import__('json').dumps({expression}).encode().hex()"
        reply = self.client.execute("", silent=True, user_expressions={"v": wrapped}, reply=True, timeout=60)
        found = reply["content"]["user_expressions"]["v"]
        assert found["status"] == "ok", found["evalue"]
        return json.loads(bytes.fromhex(found["data"]["text/plain"].strip("'")))

    def solve(self, magic="%solve"):
        ran = self.run(magic)
        assert not ran.error, ran.error
        return self.value("__import__('nbsolve').last().to_dict()")
