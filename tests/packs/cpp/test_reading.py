"""What is read from compilers, CMake scripts and programs' outputs."""

import random

import pytest

from nbsolve.packs.cpp.diagnostics import Splice, parsed
from nbsolve.packs.cpp.languages import commands, uncommented
from nbsolve.packs.cpp.outputs import difference
from nbsolve.packs.cpp.sanitizers import report
from nbsolve.strategies.grafts.lines import into_functions

GCC = """\
a b/x.hpp: In instantiation of 'T twice(T) [with T = Pose]':
a b/x.cpp:7:9:   required from here
a b/x.hpp:3:12: error: no match for 'operator+' [-fpermissive]
    3 |   return a + a; // x.cpp:1:1: error: only a comment
/usr/include/v:1:2: note: candidate
fix-it:"a b/x.hpp":{3:12-3:13}:"\\303\\251\\n"
/usr/bin/ld: t.cpp.o: in function `main':
tests/t.cpp:5: undefined reference to `ns::f(int)'
/usr/bin/ld: t.cpp:(.text+0x9): undefined reference to `g()'
ld.lld: error: undefined symbol: h()
collect2: error: ld returned 1 exit status
"""


def test_a_compilers_output():
    first, *linked = parsed(GCC)
    assert (first.path, first.line, first.code) == ("a b/x.hpp", 3, "-fpermissive")
    assert first.notes == ["a b/x.cpp:7:9:   required from here", "/usr/include/v:1:2: note: candidate"]
    assert first.fixes == [[Splice("a b/x.hpp", (3, 11), (3, 12), "é\n")]]
    assert [(each.path, each.message) for each in linked] == [
        ("tests/t.cpp", "undefined reference to `ns::f(int)'"),
        ("", "undefined reference to `g()'"),
        ("", "undefined symbol: h()"),
    ]


def test_a_sanitizers_report_keeps_only_the_projects_frames(tmp_path):
    (tmp_path / "my a.cpp").touch()
    output = """==2==ERROR: AddressSanitizer: heap-use-after-free on address 0x7b47f25e0010 at pc 0x5633a36d812e
READ of size 4 at 0x7b47f25e0010 thread T0
    #0 0x5633a36d812d in f(int, char) my a.cpp:1:42
    #1 0x7f27f3365304 in __libc_start_main csu/libc-start.c:360
SUMMARY: AddressSanitizer
"""
    assert report(output, tmp_path).splitlines() == [
        "ERROR: AddressSanitizer: heap-use-after-free",
        "READ of size 4 thread T0",
        "    my a.cpp:1 in f(int, char)",
    ]


def test_cmake_commands_are_read_whatever_their_layout():
    script = 'ADD_TEST ( a # b)\n "c)#" [=[d)]=] )\n#[[ add_test(e) ]]\nif((x) OR y)'
    assert list(commands(script)) == [("add_test", "a", '"c)#"', "[=[d)]=]"), ("if", "x", "OR", "y")]


def test_no_text_breaks_a_reader():
    pieces = [*GCC.splitlines(keepends=True), *'()"#\\\n[]=/*', "add_test", " "]
    draw = random.Random(0)
    for _ in range(300):
        text = "".join(piece[draw.choice((0, 0, 3)) :] or piece for piece in draw.choices(pieces, k=20))
        assert all(words for words in commands(text))
        assert len(uncommented(text)) <= len(text)
        assert all(each.message for each in parsed(text))
        assert not difference(text, text, 0, 0)


@pytest.mark.parametrize(
    ("expected", "got", "atol", "agree"),
    [
        ("x=1.0\n", "x=1.00", 0, False),
        ("x=1.0 y=-2e-9\n", "x=1.001 y= 0", 0.01, True),
        ("x=1.0", "x=nan", 0.01, False),
        ("joint1 0", "joint2 0", 5, False),
        ("1 2", "1 2 3", 5, False),
        ("1\n2", "1", 5, False),
    ],
)
def test_outputs(expected, got, atol, agree):
    assert (not difference(expected, got, 0, atol)) == agree


def test_a_reply_of_whole_functions_replaces_only_those():
    source = "#include <a>\nnamespace n {\nint f(int x) {\n  return x;\n}\nint f(char c) { return c; }\n}\n"
    reply = "// Mended.\nint f(int x) {\n  x += 1;\n  x *= 2;\n  x -= 3;\n  return x;\n}\n"
    mended = source.replace("  return x;", "  x += 1;\n  x *= 2;\n  x -= 3;\n  return x;")
    assert into_functions("a.cpp", source, reply) == mended
    for other in ("int f(long x) { return 0; }\n", "int g() { return 0; }\n", f"#include <b>\n{reply}"):
        assert into_functions("a.cpp", source, other) is None
