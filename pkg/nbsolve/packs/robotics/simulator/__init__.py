"""The simulator and the judge. They run in a sandbox of their own, on the workspace as the user left it."""


class Unusable(Exception):
    """The model or a setting is wrong, so no controller could pass."""
