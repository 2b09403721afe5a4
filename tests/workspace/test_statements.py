import contextlib
import random

import pytest

from nbsolve.workspace.statements import remainder


@pytest.mark.parametrize(
    ("cell", "old", "new", "left", "repeats", "spoilt"),
    [
        ("a = load()\nb = FAIL", "FAIL", "a", "b = a", "", ""),
        ("n += 1\nb = FAIL", "n +=", "import m\nn +=", "import m\nb = FAIL", "n", ""),
        (
            "def f(): return 1\nn += 1\nFAIL(f())",
            "return 1",
            "return 2",
            "def f(): return 2\nFAIL(f())",
            "n",
            "",
        ),
        ("x = 1\ny = x\nz = 0\nFAIL(y)", "x = 1", "x = 2", "x = 2\ny = x\nFAIL(y)", "", ""),
        (
            "out = []\nfor i in r: out.append(FAIL)",
            "FAIL",
            "i",
            "out = []\nfor i in r: out.append(i)",
            "",
            "",
        ),
        ("for i in r: out.append(FAIL)", "FAIL", "i", "for i in r: out.append(i)", "out", "out"),
        ("d['b'] = d['a'] * 2\nFAIL", "FAIL", "d", "d", "", ""),
        ("d['a'] = d.a * 2\nFAIL", "FAIL", "d", "d", "d", ""),
        ("d.drop(0, inplace=True)\nFAIL", "FAIL", "d", "d", "d", ""),
        ("def bump(): log.append(1)\nbump()\nFAIL", "FAIL", "0", "0", "log", ""),
        ("n += 1\nFAIL", "+= 1", "+= 2", "n += 2\nFAIL", "n", "n"),
        ("n += 1; FAIL", "FAIL", "n", "n", "n", ""),
    ],
)
def test_what_is_left_to_run(cell, old, new, left, repeats, spoilt):
    before = cell[: cell.index("FAIL")]
    place = before.count("\n") + 1, len(before.rpartition("\n")[2])
    rest = remainder(cell, place, cell.replace(old, new))
    assert (rest.source, " ".join(rest.repeats), " ".join(rest.spoilt)) == (left, repeats, spoilt)


def test_the_remainder_ends_where_a_clean_run_of_the_corrected_cell_would():
    generator = random.Random(0)

    def statement():
        one, other = generator.choices("abc", k=2)
        forms = [
            "{0} = {2}",
            "{0} = {1} + {2}",
            "{0} += {1}",
            "xs.append({0})",
            "xs = [{0}]",
            "{0} = len(xs)",
        ]
        return generator.choice(forms).format(one, other, generator.randrange(1, 99))

    compared = 0
    for _ in range(1500):
        lines = [statement() for _ in range(5)]
        at = generator.randrange(5)
        broken, corrected = [*lines[:at], "FAIL", *lines[at:]], list(lines)
        corrected[generator.randrange(5)] = statement()
        live, clean = ({"a": 1, "b": 2, "c": 3, "xs": []} for _ in range(2))
        with contextlib.suppress(NameError):
            exec("\n".join(broken), {}, live)
        rest = remainder("\n".join(broken), (at + 1, 0), "\n".join(corrected))
        if not rest.spoilt:
            exec(rest.source, {}, live)
            exec("\n".join(corrected), {}, clean)
            assert live == clean, (broken, corrected, rest)
            compared += 1
    assert compared > 500
