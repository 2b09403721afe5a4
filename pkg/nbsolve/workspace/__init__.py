"""The user's files, cell and variables, and the private copies that trials see."""

from nbsolve.changes import Change, apply_changes
from nbsolve.workspace.script import is_notebook, without_images
from nbsolve.workspace.workspace import Workspace, is_home

__all__ = ["Change", "Workspace", "apply_changes", "is_home", "is_notebook", "without_images"]
