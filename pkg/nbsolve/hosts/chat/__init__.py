"""`nbsolve chat`: an interactive session in a terminal."""

from nbsolve.hosts.chat.terminal import talk

__all__ = ["talk"]
