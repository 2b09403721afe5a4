"""Token counts for models that bring no tokenizer."""

import hashlib
import os
import re
import tempfile
from collections.abc import Callable
from functools import cache, lru_cache
from pathlib import Path

from nbsolve.models.protocol import Count

# Roughly where tokenizers cut. Characters / 4 counts tables and Chinese several times too low.
_PIECE = r" ?[A-Z]?[a-z]{1,8}| ?[A-Z]{1,4}|\d{1,3}|\s+| ?[!-/:-@\[-`{-~]{1,2}|."

_VOCABULARY_URL = "https://openaipublic.blob.core.windows.net/encodings/o200k_base.tiktoken"
_VOCABULARY_SHA256 = "446a9538cb6c348e3516120d7c08b09f57c36495e2acfffe59a5bf8b0cfb1a2d"
_REMEMBERED = 2048  # texts; a conversation of more messages is counted afresh at every step
_SPAN = 10_000  # characters at a time: one huge run of spaces overflows tiktoken's regex engine


@lru_cache(_REMEMBERED)
def estimate(text: str) -> Count:
    return Count(len(re.findall(_PIECE, text)), "estimate")


def hosted_counter() -> Callable[[str], Count]:
    """tiktoken, if its vocabulary is on disk. Otherwise it would download that, with no time-out."""
    default = os.environ.get("DATA_GYM_CACHE_DIR", str(Path(tempfile.gettempdir(), "data-gym-cache")))
    folder = os.environ.get("TIKTOKEN_CACHE_DIR", default)  # an empty one turns tiktoken's cache off
    return _encoded if folder and _holds_vocabulary(folder) else estimate


@lru_cache(_REMEMBERED)
def _encoded(text: str) -> Count:
    import tiktoken

    encode = tiktoken.get_encoding("o200k_base").encode_ordinary
    return Count(sum(len(encode(text[at : at + _SPAN])) for at in range(0, len(text), _SPAN)), "tiktoken")


@cache
def _holds_vocabulary(folder: str) -> bool:
    file = Path(folder, hashlib.sha1(_VOCABULARY_URL.encode(), usedforsecurity=False).hexdigest())
    try:
        return hashlib.sha256(file.read_bytes()).hexdigest() == _VOCABULARY_SHA256
    except OSError:
        return False


def well_formed(text: str) -> str:
    """Replace lone surrogates, which Python allows and neither tokenizers nor servers do."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
