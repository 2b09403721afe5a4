import json
import os
import random
from concurrent.futures import ThreadPoolExecutor

import nbformat
import pytest

from nbsolve.errors import Conflict, UsageError
from nbsolve.notebook import Notebook
from notebook_styles import Editor, cell, random_kind, random_notebook, random_source, saved


@pytest.fixture
def file(tmp_path):
    path = tmp_path / "a.ipynb"
    path.write_bytes(saved("a", "b", "c"))
    return path


def sources(path):
    return [each.source for each in Notebook.open(path).cells]


def test_any_edits_give_the_bytes_that_the_files_own_editor_would_save():
    for seed in range(300):
        rng = random.Random(seed)
        editor, expected = Editor.random(rng), random_notebook(rng)
        notebook, cells = Notebook.parse(editor.save(expected)), expected["cells"]
        for _ in range(6):
            index, source = rng.randrange(len(cells)), random_source(rng)
            which = rng.choice([index, cells[index].get("id", index), notebook.cells[index]])
            # One cell with text always stays, to show whether sources are lists or strings.
            kept = cells[index]["source"].startswith("first")
            match rng.choice(["insert", "move"] + ["replace", "delete"] * (not kept)):
                case "insert":
                    new = notebook.insert(which, source, type=(kind := random_kind(rng)))
                    cells.insert(index, cell(source, kind, **({"id": new.id} if new.id else {})))
                case "move":
                    notebook.move(which, to := rng.randrange(len(cells)))
                    cells.insert(to, cells.pop(index))
                case "replace":
                    notebook.replace(which, source, expect=notebook.cells[index].hash)
                    cells[index]["source"] = source
                case "delete":
                    notebook.delete(which)
                    del cells[index]
            assert notebook.content == editor.save(expected), seed
        assert notebook.cells == Notebook.parse(notebook.content).cells
        read = nbformat.reads(
            notebook.content.decode("utf-8-sig"), 4, capture_validation_error=(errors := {})
        )
        assert not errors
        assert [each.source for each in read.cells] == [each.source for each in notebook.cells]


def test_what_no_json_library_would_write_back_is_kept():
    odd = (
        rb' {"nbformat" :4,"metadata":{"n":[1.50,1E3,NaN,1%s],"s":"\ud83d\/","s":0},"cells":[ '
        rb'{"source":["a \u003c b\n", "\ud800 c"] ,"cell_type":"raw"}  , {"cell_type":"later"} ] }  '
    ) % (b"0" * 5000)
    notebook = Notebook.parse(odd)
    notebook.replace(0, "a < b\n\ud800 d")
    assert notebook.content == odd.replace(b" c", b" d")
    with pytest.raises(UsageError, match="no `source`"):
        notebook.replace(1, "x")


def test_a_source_with_crlf_keeps_it():
    notebook = Notebook.parse(saved("a\r\nb"))
    notebook.replace(0, "a\nnew\nb")
    assert notebook.content == saved("a\r\nnew\r\nb")


def test_line_ends_inside_a_source_read_as_plain_and_stay_until_it_changes():
    notebook = Notebook.parse(content := saved("a\r\nb\rc"))
    assert notebook.read(0).source == "a\nb\nc"
    notebook.replace(0, "a\nb\nc")
    assert notebook.content == content


@pytest.mark.parametrize("editor", [Editor(), Editor(2, newline="\r\n"), Editor(None, (",", ":"))])
def test_a_notebook_can_be_emptied_and_filled(editor):
    empty = json.loads(saved())
    notebook = Notebook.parse(editor.save(empty))
    notebook.insert(None, "a\nb")
    assert notebook.content == editor.save({**empty, "cells": [cell("a\nb")]})
    notebook.delete(0)
    assert notebook.content == editor.save(empty)


def test_new_cells_get_distinct_ids_only_where_the_format_has_them():
    new, old = Notebook.parse(saved(minor=5)), Notebook.parse(saved(minor=4))
    assert len({new.insert(0, "same").id for _ in range(5)} - {None}) == 5
    assert old.insert(0, "same").id is None


def test_an_edit_follows_its_cell_through_what_another_writer_saved(file):
    mine, theirs = Notebook.open(file), Notebook.open(file)
    theirs.insert(0, "top")
    theirs.replace(3, "C")
    with pytest.raises(Conflict, match=r"Cell 2 .* has changed"):
        mine.delete(2)
    assert mine.replace(1, "B").index == 2
    assert sources(file) == ["top", "a", "B", "C"]


def test_a_cell_that_cannot_be_told_from_its_new_twin_is_refused(file):
    mine = Notebook.open(file)
    Notebook.open(file).insert(0, "b")
    with pytest.raises(Conflict):
        mine.delete(1)


def test_a_cell_that_was_read_earlier_is_found_again_or_refused(file):
    notebook = Notebook.open(file)
    a, b, _ = notebook.list()
    notebook.delete(a)
    with pytest.raises(Conflict, match="Cell 0 has that hash"):
        notebook.delete(1, expect=b.hash)
    assert notebook.replace(b, "B").index == 0
    with pytest.raises(Conflict):
        notebook.delete(b)


def test_writers_in_threads_lose_nothing(file):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda number: Notebook.open(file).insert(None, str(number)), range(20)))
    assert sorted(sources(file)[3:], key=int) == [*map(str, range(20))]


def test_links_and_modes_are_kept_and_nothing_is_left_behind(file):
    file.chmod(0o640)
    (link := file.with_name(f"{'l' * 245}.ipynb")).symlink_to(file)
    Notebook.open(link).delete(0)
    assert link.is_symlink() and file.stat().st_mode & 0o777 == 0o640
    os.link(file, twin := file.with_name(f"{'t' * 245}.ipynb"))
    Notebook.open(twin).delete(0)
    assert sources(file) == ["c"]
    assert set(file.parent.iterdir()) == {file, link, twin}


def test_a_file_that_is_read_only_or_gone_is_not_written(file):
    notebook = Notebook.open(file)
    file.chmod(0o444)
    with pytest.raises(Conflict, match="read-only"):
        notebook.delete(0)
    assert len(notebook.cells) == len(sources(file)) == 3
    file.unlink()
    with pytest.raises(Conflict, match="has changed"):
        notebook.delete(0)
    assert not file.exists()
