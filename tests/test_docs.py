"""The manual's links lead somewhere, its commands exist, and its examples do what it says."""

import ast
import json
import re
import shlex
import shutil
import subprocess
import sys
import tomllib
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
from IPython.core.inputtransformer2 import TransformerManager

import nbsolve
from manual import PAGES, ROOT, Example, Page, Reader, page
from nbsolve import UsageError
from nbsolve.cli.options import COMMANDS, Help, parse, parse_magic, parser_of

OPTION = re.compile(r"(?<![\w=-])--[a-z][a-z-]*")
MAGIC = re.compile(r"%%?(solve|inspect|ask|tune|nbsolve)\b ?(.*)")
# What the examples use of a clone.
MATERIAL = ("notebooks/examples", "pkg/nbsolve/packs/cpp/suite", "pkg/nbsolve/packs/framework/suite")


def named(path):
    return path.relative_to(ROOT).as_posix()


def destinations(path, links):
    for link in map(urlsplit, links):
        if not link.scheme:
            yield (path.parent / unquote(link.path)).resolve() if link.path else path, link.fragment


def broken(path, links):
    return [
        f"{target}#{anchor}"
        for target, anchor in destinations(path, links)
        if not target.exists() or (anchor and anchor not in page(target).anchors)
    ]


def parse_command(words):
    match words:
        case ["nbsolve", *arguments]:
            with suppress(Help):
                parse(arguments)
        case ["make", *arguments]:
            targets = {each for each in arguments if "=" not in each}
            assert targets <= set(re.findall(r"^([\w-]+):", (ROOT / "Makefile").read_text(), re.M))
        case ["python", script, *arguments] if script.startswith("benchmarks/"):
            assert set(OPTION.findall(" ".join(arguments))) <= set(
                OPTION.findall((ROOT / script).read_text())
            )


def parse_example(example):
    assert set(example.marks) <= {"not-run", "raises", f"file={example.file}"}
    match example.language:
        case "sh" | "console":
            for command, _ in example.commands():
                subprocess.run(["bash", "-n", "-c", command], check=True)
                for part in command.replace("\\\n", "").split(" | "):
                    parse_command(shlex.split(part, comments=True))
        case "python":
            ast.parse(TransformerManager().transform_cell(example.text))
            assert set(re.findall(r"\bnbsolve\.(\w+)\(", example.text)) <= set(nbsolve.__all__)
            for magic in filter(None, map(MAGIC.fullmatch, example.text.splitlines())):
                assert " # " not in magic[0], "A magic takes no comment: it would be part of the goal."
                parse_magic(*magic.groups())
        case "toml":
            tomllib.loads(example.text)
        case "json":
            json.loads(example.text)
        case other:
            assert other in ("text", "ts", "mermaid"), f"A fence needs a known language:\n{example.text}"


def parse_span(span):
    """In running text a command has placeholders, so only its name and its options are looked up."""
    span = re.sub(r"^%%?(?=solve|inspect|ask|tune)", "nbsolve ", span).removeprefix("%")
    if command := re.match(r"nbsolve ([a-z]+)", span):
        known = OPTION.findall(parser_of([command[1]]).format_help())
        assert set(OPTION.findall(re.sub(r"""(["']).*\1""", "", span))) <= set(known), span
    elif span.startswith(("make ", "python benchmarks/")):
        parse_command(shlex.split(span))


@pytest.mark.parametrize("path", PAGES, ids=named)
def test_links_lead_somewhere_and_commands_parse(path):
    assert not broken(path, page(path).links)
    for example in page(path).examples:
        parse_example(example)
    for span in page(path).spans:
        parse_span(span)


@pytest.mark.parametrize(
    "path",
    [
        pytest.param(path, marks=() if path.parent == ROOT else pytest.mark.slow)
        for path in PAGES
        if any(example.runs for example in page(path).examples)
    ],
    ids=named,
)
def test_examples_run(path, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=":")
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    for folder in MATERIAL:
        shutil.copytree(ROOT / folder, tmp_path / "clone" / folder)
    with Reader(tmp_path / "clone") as reader:
        for example in page(path).examples:
            if example.runs:
                reader.follow(example)


def test_every_page_is_within_three_links_of_the_readme():
    def linked(path):
        return {target for target, _ in destinations(path, page(path).links) if target in PAGES}

    near = linked(ROOT / "README.md")
    reached = near.union(*map(linked, near))
    assert reached.union(*map(linked, reached)) | {ROOT / "README.md"} == set(PAGES)


def test_notebooks_and_code_point_at_pages_that_exist():
    for path in ROOT.glob("notebooks/*.ipynb"):
        cells = [cell.source for cell in nbsolve.Notebook.open(path).cells if cell.type == "markdown"]
        assert not broken(path, Page("\n\n".join(cells)).links)
    for pattern in ("pkg/**/*.py", "pkg/**/*.toml", "benchmarks/*.py", "labextension/src/**/*.ts*"):
        for path in ROOT.glob(pattern):
            mentions = re.findall(r"\bdocs/[\w/-]+\.md(?:#[\w-]+)?", path.read_text("utf-8"))
            assert not broken(ROOT / "README.md", mentions), path


def test_the_reference_has_every_command_and_every_option_of_solve():
    spans = " ".join(page(ROOT / "docs/reference/commands.md").spans)
    assert set(COMMANDS) <= set(re.findall(r"\w+", spans))
    assert not set(OPTION.findall(parser_of(["solve"]).format_usage())) - set(OPTION.findall(spans))


def test_a_stale_page_is_noticed(tmp_path):
    assert broken(ROOT / "README.md", ["docs/usage.md#gone", "docs/gone.md", "#limits"]) == [
        f"{ROOT}/docs/usage.md#gone",
        f"{ROOT}/docs/gone.md#",
    ]
    for language, text in (("sh", "nbsolve solve --gone"), ("python", "%solve it --gone")):
        with pytest.raises(UsageError, match="--gone"):
            parse_example(Example(language, ["not-run"], text))
    with pytest.raises(AssertionError, match="No line 'two'"):
        Reader(tmp_path).follow(Example("console", [], "$ echo one\ntwo"))
