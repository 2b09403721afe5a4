"""Token counts for models that bring no tokenizer."""

import re

from nbsolve.models.protocol import Count

# Roughly where tokenizers cut. Characters / 4 counts tables and Chinese several times too low.
_PIECE = r" ?[A-Z]?[a-z]{1,8}| ?[A-Z]{1,4}|\d{1,3}|\s+| ?[!-/:-@\[-`{-~]{1,2}|."


def estimate(text: str) -> Count:
    return Count(len(re.findall(_PIECE, text)), "estimate")


def well_formed(text: str) -> str:
    """Replace lone surrogates, which Python allows and neither tokenizers nor servers do."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
