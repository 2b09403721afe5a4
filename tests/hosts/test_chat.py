"""`nbsolve chat` in a real pseudo-terminal."""

import os
import threading
from contextlib import contextmanager

import pexpect

import nbsolve
from hosted import AREA, ENDLESS, NBSOLVE, NOISY, ONE, TWO, TYPO, install, writes
from jupyter import eventually
from scripted import ScriptedModel

GREEN = "\x1b[32m"


class Terminal:
    def __init__(self, child):
        self.child = child

    def sees(self, *texts):
        """All that it has printed since the last look."""
        seen = ""
        for text in texts:
            self.child.expect_exact(text)
            seen += self.child.before + text
        return seen

    def waits(self, condition):
        """It keeps reading, as a real terminal does."""
        eventually(lambda: self.child.expect(pexpect.TIMEOUT, timeout=0.05) or condition())

    def says(self, line, *texts):
        self.child.send(f"{line}\r")
        return self.sees(*texts)


@contextmanager
def chat(root, *options):
    env = {**os.environ, "TERM": "xterm", "PROMPT_TOOLKIT_NO_CPR": "1", "NO_COLOR": ""}
    words = [*NBSOLVE[1:], "chat", "--workspace", str(root), *options]
    with pexpect.spawn(
        NBSOLVE[0], words, env=env, encoding="utf-8", dimensions=(60, 160), timeout=60
    ) as child:
        (terminal := Terminal(child)).sees("task>")
        yield terminal
        child.sendeof()
        child.expect(pexpect.EOF)
        assert child.wait() == 0 and "Traceback" not in child.before


def test_a_repair_is_shown_applied_and_undone_and_commands_complete(project, home):
    install(home, NOISY)
    root = project(TYPO)
    with chat(root, "--check", AREA, "--base-url", "http://127.0.0.1:9/v1") as terminal:
        terminal.says("/model none", "model       none")
        terminal.says("/apply", "no session at hand")
        terminal.says("mend it, it's broken", "Verified", f"{GREEN}+    return width * height", "`/apply ")
        terminal.says("/check true", "✓ true", "session 2")
        terminal.says("/apply", "`/undo ")
        assert "hieght" not in (root / "area.py").read_text()
        terminal.says("/undo", "as they were")
        terminal.says("/map -", "area.py")
        terminal.says("/set --workspace ..", "stays in its workspace")
        terminal.says("/set --apply", "apply       True")
        terminal.says("/unset apply", "check  ")
        terminal.says("/help", "/greet", "Say hello.", "/tidy")
        terminal.says("/rpc", "There is no command /rpc")
        terminal.says("/solve --chek", "Unknown option --chek")
        terminal.child.send("/greet glo\t")
        terminal.sees("/greet glo", "my")
        terminal.says("", '"said": "gloomy "')
        terminal.child.send("never mind")
        terminal.child.sendintr()
        terminal.says("/tidy the area", "Verified", "Nothing has changed yet")
        tidied, _, mended = nbsolve.sessions()
        terminal.says(f"/show {mended.session}", f"session {mended.session}")
        terminal.says("/apply", f"`/undo {mended.session[-6:]}")
    assert (tidied.goal, mended.goal) == ("Tidy up the area, please.", "mend it, it's broken")
    assert not any(each.state.arguments.get("base_url") for each in nbsolve.sessions())


def test_a_task_is_steered_approved_and_revised(project):
    steered, root = threading.Event(), project(ONE)
    script = [lambda _: steered.wait(90) and writes("value = 22  # \x1b[2J\n"), "Done."]
    script += [writes("other = 2\n", "b.py"), "Done.", "It is in a.py:1."]
    with (
        ScriptedModel(script) as model,
        chat(root, "--model", "openai-compatible:any", "--base-url", model.url, "--mode", "ask") as terminal,
    ):
        terminal.says(f'make it 22 --check "{TWO}"')
        terminal.waits(lambda: model.requests)
        terminal.says("keep it short", "You said: keep it short")
        terminal.says("/solve another", "A task is running")
        steered.set()
        assert "\x1b[2J" not in terminal.sees(
            f"{GREEN}+value = 22", "Run this change in the sandbox?", "answer>"
        )
        assert "keep it short" in str(model.requests[1])
        terminal.says("perhaps", "Answer yes or no")
        terminal.says("y", "Verified", "revise>")
        terminal.says("/set --mode auto", "auto")
        terminal.says("and make other 2", f"{GREEN}+other = 2", "Verified", "revise>")
        terminal.says("where is the value?", "It is in a.py:1.")
        terminal.says("/apply", "Applied")
    assert (root / "b.py").read_text() == "other = 2\n" and "22" in (root / "a.py").read_text()
    assert [(each.status, each.version) for each in nbsolve.sessions()] == [("answered", 1), ("verified", 2)]


def test_ctrl_c_stops_the_task_and_not_the_chat_and_leaving_stops_it_too(project):
    with chat(project(ONE), "--check", ENDLESS) as terminal:
        terminal.says("wait")
        terminal.waits(lambda: nbsolve.sessions(status="running"))
        terminal.child.sendintr()
        terminal.sees("Cancelled", "task>")
        terminal.says("wait again")
        terminal.waits(lambda: nbsolve.sessions(status="running"))
    assert [each.status for each in nbsolve.sessions()] == ["cancelled"] * 2
