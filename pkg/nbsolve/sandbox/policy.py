"""What a sandboxed command may do."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from nbsolve.sandbox.rules import Rules
from nbsolve.sandbox.system import gpu_devices, system_paths
from nbsolve.sandbox.view import View, build_view


def _default_memory() -> int:
    """Half of the machine's memory, or of the container's, unless the admin allows less."""
    import psutil

    sizes = [psutil.virtual_memory().total]
    for name in ("memory.max", "memory/memory.limit_in_bytes"):
        limit = Path("/sys/fs/cgroup", name)
        if limit.exists() and (text := limit.read_text().strip()).isdigit():
            sizes.append(int(text))
    half, cap = int(min(sizes)) // 2, Rules.current().max_memory_mb
    return min(half, cap << 20) if cap else half


@dataclass(frozen=True)
class Policy:
    write: Path
    """The one writable folder. HOME and TMPDIR are `.home` and `.tmp` in it."""
    read: tuple[Path, ...] = ()
    """The user's files and folders: read-only, with the secrets in them hidden."""
    runtime: tuple[Path, ...] = ()
    """Interpreters, packages and inputs: read-only, and not searched for secrets."""
    hide: tuple[Path, ...] = ()
    """Further paths under `read` or `runtime` that must be unreadable."""
    network: bool = False
    gpu: bool = False
    """Whether NVIDIA's devices can be used, if the machine has any."""
    memory: int = field(default_factory=_default_memory)
    """Bytes that the whole process tree may hold. Reserved addresses and mapped files do not count."""
    file_size: int = 8 << 30

    @cached_property
    def view(self) -> View:
        """Built on first use and kept, because it searches `read`."""
        system = system_paths(self.network, bool(self.devices))
        return build_view(self.write, self.read, self.runtime, self.hide, system)

    @cached_property
    def granted(self) -> View:
        """The view without this machine's system, for a sandbox that has its own."""
        return build_view(self.write, self.read, self.runtime, self.hide, ())

    @cached_property
    def devices(self) -> tuple[Path, ...]:
        return gpu_devices() if self.gpu else ()
