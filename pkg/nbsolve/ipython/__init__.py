"""The magics. Loading them imports nothing that IPython has not."""

from IPython.core.interactiveshell import InteractiveShell

from nbsolve.ipython.magics import NbsolveMagics


def load(shell: InteractiveShell) -> None:
    shell.register_magics(NbsolveMagics(shell))


def unload(shell: InteractiveShell) -> None:
    assert shell.magics_manager
    shell.magics_manager.registry.pop(NbsolveMagics.__name__).detach()
