"""Notebook files, edited one cell at a time with every other byte left alone."""

from nbsolve.notebook.cell import CELL_TYPES, CellDraft, CellType, NotebookCell
from nbsolve.notebook.notebook import MAX_NOTEBOOK_BYTES, Notebook

__all__ = ["CELL_TYPES", "MAX_NOTEBOOK_BYTES", "CellDraft", "CellType", "Notebook", "NotebookCell"]
