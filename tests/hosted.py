"""What the tests of the hosts share: a small faulty project, and the command that starts each host."""

import sys

NBSOLVE = [sys.executable, "-m", "nbsolve"]
TYPO = {
    "area.py": "def area(width, height):\n    return width * hieght\n",
    "check.py": "from area import area\n\nassert area(2, 3) == 6\n",
}
AREA = "python check.py"
ONE = {"a.py": "value = 1\n", "b.py": "other = 1\n"}
TWO = "python -c 'import a; assert a.value == 22'"
ENDLESS = "sleep 600"
NOISY = {
    "packs/noisy.py": '''
import os
from typing import Literal

print("stray while loading")

def register(api):
    api.flag("style", "plain", help="how to write")

    @api.command
    def greet(mood: Literal["glad", "gloomy"], times: int = 1):
        """Say hello."""
        print("stray print", flush=True)
        os.system("echo stray child; test -t 0 || cat")
        return {"said": f"{mood} " * times, "score": float("nan")}

    @api.command
    def total(prices: dict[str, float], without: list[str] = []):
        return sum(price for name, price in prices.items() if name not in without)

    @api.hook
    def on_finish(result):
        print("stray hook", flush=True)
''',
    "prompts/tidy.md": "Tidy up $ARGUMENTS, please.",
}
DRAWN = """
from nbsolve.packs import Check, Verdict

def register(api):
    caption = api.flag("caption", "none", help="of the plot")

    @api.check
    class Line(Check):
        def run(self, trials, edits, seconds):
            return Verdict("passed", plots=[{"data": [{"y": [1, 3, 2]}], "layout": {"title": {"text": caption}}}])
"""


def install(home, files):
    for name, text in files.items():
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_text(text)


def writes(text, path="a.py"):
    return {"tool": "write", "arguments": {"path": path, "text": text}}
