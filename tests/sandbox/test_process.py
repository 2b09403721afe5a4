import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from nbsolve.errors import SandboxError, UsageError
from nbsolve.sandbox import Completed, detect

# A detached grandchild, which is known by its name. Every sandbox's processes can be seen from outside.
DETACH = """(setsid bash -c 'exec -a "$PWD/stray" bash -c "touch ready; sleep 60; true"' &)
until [ -e ready ]; do sleep .01; done"""


@pytest.fixture
def tree_ends(any_box):
    def ends(within=0):
        every = psutil.process_iter(["cmdline"])
        strays = [each for each in every if f"{any_box.private}/stray" in (each.info["cmdline"] or ())]
        return not psutil.wait_procs(strays, within)[1]

    return ends


def test_status_and_merged_output(any_box):
    assert any_box.shell(r"echo a; echo b >&2; printf '\377'; cat; exit 3") == Completed(
        3, "a\nb\n\ufffd", False
    )
    assert any_box.shell("kill -SEGV $$").code == 139
    missing = any_box.run(["no-such-program"])
    assert missing.code == 127 and "no-such-program" in missing.output


def test_output_keeps_both_ends(any_box):
    output = any_box.shell("echo first; head -c 20000000 /dev/zero; echo last").output
    assert output.startswith("first") and output.endswith("last\n")
    assert "bytes left out" in output and len(output) < 300_000


@pytest.mark.parametrize("script", ["yes", "exec > /dev/null 2>&1; sleep 60"])
def test_time_limit(any_box, script):
    done = any_box.shell(script, seconds=0.2)
    assert done.timed_out and done.code != 0


def test_the_tree_ends_with_the_command(any_box, tree_ends):
    assert any_box.shell(DETACH) == Completed(0, "", False)
    assert tree_ends()


def test_the_tree_ends_when_tick_raises(any_box, tree_ends):
    def tick():
        if not tree_ends():
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        any_box.shell(f"{DETACH}; sleep 60", tick=tick)
    assert tree_ends()


def test_the_tree_ends_when_the_parent_is_killed(any_box, tree_ends):
    source = f"""if True:
        from pathlib import Path
        from nbsolve.sandbox import Policy, detect
        argv = ["bash", "-c", {DETACH + "; echo; sleep 60"!r}]
        process = detect({any_box.sandbox.name!r}).start(argv, Policy(Path.cwd()), cwd=Path.cwd())
        print(process.stdout.readline(), flush=True)
        process.stdout.read()
    """
    with subprocess.Popen(
        [sys.executable, "-c", source], cwd=any_box.private, stdout=subprocess.PIPE
    ) as parent:
        assert parent.stdout.readline() == b"b'\\n'\n"
        assert not tree_ends()
        parent.kill()
        assert tree_ends(within=30)


def test_a_process_talks_and_outlives_its_thread(any_box, tree_ends):
    with ThreadPoolExecutor() as pool:
        argv = ["bash", "-c", f"{DETACH}; cat"]
        process = pool.submit(any_box.sandbox.start, argv, any_box.policy(), cwd=any_box.private).result()
    with process:
        process.stdin.write(b"\0ping\n")
        process.stdin.flush()
        assert process.stdout.readline() == b"\0ping\n"
        assert process.poll() is None
        process.kill()
        assert process.poll() == 137 and tree_ends()


def test_a_process_can_be_killed_at_once(any_box):
    with any_box.sandbox.start(["sleep", "60"], any_box.policy(), cwd=any_box.private) as process:
        process.kill()
        assert process.stdout.read() == b""


@pytest.mark.parametrize(
    "grab",
    ["os.fork(); os.fork(); x = b'x' * (40 << 20)", "x = mmap.mmap(-1, 150 << 20); x[::4096] = x[::4096]"],
)
def test_memory_is_limited_for_the_whole_tree(box, grab):
    done = box.script(f"import mmap, os, time; {grab}; time.sleep(60)", policy=box.policy(memory=100 << 20))
    assert done.code == 137 and "more than 100 MB of memory" in done.output


@pytest.mark.slow
def test_a_tree_that_starts_too_many_processes_late_is_stopped(quick_box):
    done = quick_box.shell("sleep 0.3; for _ in {1..1030}; do sleep 60 & done; wait")
    assert done.code == 137 and "more than 1024 processes" in done.output


def test_reserved_mapped_and_forked_memory_is_free(quick_box):
    with (quick_box.project / "big").open("wb") as file:
        file.truncate(110 << 20)
    source = """
        import mmap, os, sys, time
        reserved = [mmap.mmap(-1, 1 << 30, flags=mmap.MAP_PRIVATE) for _ in range(16)]
        data = mmap.mmap(os.open(sys.argv[1], os.O_RDONLY), 0, access=mmap.ACCESS_COPY)
        held = data[::4096], b"x" * (40 << 20)
        os.fork(), os.fork(), time.sleep(0.6)
    """
    assert quick_box.script(
        source, quick_box.project / "big", policy=quick_box.policy(memory=100 << 20)
    ) == Completed(0, "", False)


def test_file_size_is_limited(any_box):
    assert any_box.shell("head -c 9000 /dev/zero > f", policy=any_box.policy(file_size=4096)).code != 0
    assert (any_box.private / "f").stat().st_size == 4096


def test_bad_requests_are_refused(quick_box):
    with pytest.raises(SandboxError, match="not a folder that the sandbox can read"):
        quick_box.sandbox.start(["true"], quick_box.policy(), cwd=quick_box.outside)
    with pytest.raises(SandboxError, match="NUL"):
        quick_box.run(["true"], env={"A": "\0--share-net"})
    with pytest.raises(SandboxError, match="no command"):
        quick_box.run([])


def test_detection():
    assert detect() is detect(detect().name)
    assert detect("none").gaps
    with pytest.raises(UsageError, match="Unknown sandbox"):
        detect("jail")
    with pytest.raises(UsageError, match="another operating system"):
        detect("sandbox-exec" if sys.platform == "linux" else "landlock")


@pytest.mark.parametrize("body", ["echo 'no user namespaces' >&2; exit 1", 'shift 3; exec "$@"'])
def test_a_bubblewrap_that_fails_or_does_not_confine_is_passed_over(make_box, body):
    folder = make_box("landlock").outside
    (folder / "bwrap").write_text(f"#!/bin/sh\n{body}\n")
    (folder / "bwrap").chmod(0o755)
    source = "from nbsolve.sandbox import detect; print(detect().name)"
    env = {**os.environ, "PATH": f"{folder}:{os.defpath}"}
    assert subprocess.check_output([sys.executable, "-c", source], env=env) == b"landlock\n"
