import random

import pytest

from nbsolve.cli.options import Help, parse_magic
from nbsolve.errors import UsageError


@pytest.mark.parametrize(
    ("line", "goal", "checks"),
    [
        ("", "", None),
        ('"fix it" --check pytest', "fix it", ["pytest"]),
        ("""don't drop df["a"]'s rows -- keep them""", """don't drop df["a"]'s rows -- keep them""", None),
        (
            "add a `--dry-run` flag --check 'pytest -k \"a or b\"'",
            "add a `--dry-run` flag",
            ['pytest -k "a or b"'],
        ),
        ('--check "pytest --lf" mend it', "mend it", ["pytest --lf"]),
        ("scale by -1 # twice --check=make", "scale by -1 # twice", ["make"]),
        (r'x --check "python tests\run.py"', "x", [r"python tests\run.py"]),
    ],
)
def test_a_goal_is_prose(line, goal, checks):
    arguments = parse_magic("solve", line)
    assert (arguments.goal, arguments.check) == (goal, checks)


def test_any_line_is_parsed_or_refused_clearly():
    generator = random.Random(0)
    pieces = [*" '\"`\\-=é", "--check", "--edit", " --", "fix", "--max-calls", "3", "-h"]
    outcomes = set()
    for _ in range(300):
        try:
            outcomes.add(type(parse_magic("solve", "".join(generator.choices(pieces, k=8))).goal))
        except (UsageError, Help) as refusal:
            outcomes.add(type(refusal))
    assert {str, UsageError} <= outcomes
