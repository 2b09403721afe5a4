"""A coding agent that lives in Jupyter and proves its work."""
