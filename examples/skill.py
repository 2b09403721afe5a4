"""A skill is read when it is needed, and a prompt template stands for a goal. The model here is a script."""

from pathlib import Path
from tempfile import TemporaryDirectory

from stand_in import scripted

import nbsolve

FILES = {
    ".nbsolve/skills/units/SKILL.md": "---\ndescription: Our units of measure\n---\nAngles are in radians.",
    ".nbsolve/prompts/units-of.md": "In what units is the argument of $1?",
    "arm.py": "def turn(angle): ...\n",
}

replies = ("skill", {"name": "units"}), "In radians: see arm.py:1."
with TemporaryDirectory() as folder, scripted(*replies) as (url, requests):
    for name, text in FILES.items():
        Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
        Path(folder, name).write_text(text)
    result = nbsolve.ask("/units-of turn", workspace=folder, model="openai-compatible:scripted", base_url=url)
print(result)
assert result.goal == "In what units is the argument of turn?"
assert ["Angles are in radians." in str(request) for request in requests] == [False, True]
