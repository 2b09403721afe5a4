import subprocess
import sys

import nbsolve
from nbsolve import packs
from nbsolve.packs import Candidate, Check, Pack, Verdict


def test_the_public_names():
    names = """Conflict NbsolveError Notebook Plan Result UsageError
        answer ask bench check clean fork inspect last recheck repo_map resume search session sessions solve tune"""
    assert dir(nbsolve) == names.split()
    assert all(callable(getattr(nbsolve, name)) for name in names.split())


def test_the_names_that_packs_may_use():
    names = """
        CELL FORKS Attempt Batches Candidate Cell Check Choice Desk Edits Ending Json Kit Pack Policy
        Procedure Process Python Repair Run Source Status Task Tool ToolError Trial Trials UsageError
        Verdict counted decoded denial describe enter first_line home install_command installed is_python
        lasting lines_of located module_name objection_to_call offer parse prompts proposal_of
        read_text search trimmed"""
    assert packs.__all__ == names.split()
    assert all(hasattr(packs, name) for name in names.split())


def test_importing_does_no_work():
    code = "import sys, nbsolve; print(*[name for name in sys.modules if name.startswith('nbsolve')])"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == ["nbsolve"]


def test_a_pack_brings_a_check_and_a_source_of_candidates(project):
    class Says(Check):
        name = "says"

        def __init__(self, word):
            self.word = word

        def run(self, trials, edits, seconds):
            return Verdict(
                "passed" if trials.command("cat a.txt", edits, seconds).output == self.word else "failed"
            )

    def guesses(run):
        yield [Candidate(run.workspace.edited({}, "a.txt", word), "quickfix") for word in ("no", "yes")]

    pack = Pack("words", checks={"says": Says}, sources={"guesses": guesses})
    result = nbsolve.solve(workspace=project({"a.txt": ""}), check="words:says word=yes", packs=[pack])
    assert (result.status, result.capabilities["guesses"]["delivered"]) == ("verified", True)
    assert "+yes" in result.diff
