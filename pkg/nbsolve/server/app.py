"""The extension's settings and life cycle."""

import os
from pathlib import Path

from jupyter_server.extension.application import ExtensionApp
from traitlets import Dict, Integer

from nbsolve import places
from nbsolve.hosts.root import Root
from nbsolve.server.handlers import ROUTES
from nbsolve.server.sandboxing import SandboxService
from nbsolve.server.sessions import Sessions
from nbsolve.server.tasks import Tasks
from nbsolve.server.workers import Workers


class Nbsolve(ExtensionApp):
    name = "nbsolve"

    max_workers = Integer(4, min=0, help="The most tasks that may run at once.").tag(config=True)
    sandbox = Dict(help="Rules for trials: back_ends, network, max_memory_mb, max_seconds and max_runs.").tag(
        config=True
    )

    def initialize_settings(self) -> None:
        assert self.serverapp
        self._sandboxes = SandboxService(self.sandbox)
        home, self._root = places.home(), Root(Path(self.serverapp.root_dir))
        if os.environ.get("NBSOLVE_HOME"):
            os.environ["NBSOLVE_HOME"] = str(home)  # kernels inherit it, and start in other folders
        self._sessions, self._workers = Sessions(home, self._root), Workers(home, self.max_workers)
        self._tasks = Tasks(self._root, self._sessions, self._workers, self.serverapp.kernel_manager)

    def initialize_handlers(self) -> None:
        services = {"root": self._root, "sessions": self._sessions, "tasks": self._tasks}
        self.handlers.extend((f"/nbsolve/v1/{path}", handler, services) for path, handler in ROUTES.items())

    def current_activity(self) -> bool:
        """A server that shuts down when idle waits for its tasks."""
        return bool(self._workers.running)

    async def stop_extension(self) -> None:
        await self._tasks.close()
        self._sessions.close()
        self._sandboxes.close()
