"""Reads a data set's records."""

import json
import re
from collections.abc import Sequence
from pathlib import Path

from nbsolve.decoding import text_of
from nbsolve.errors import UsageError
from nbsolve.events import Json

MAX_BYTES = 1_000_000_000


def records(file: Path, required: Sequence[str], optional: Sequence[str] = ()) -> list[Json]:
    """From JSON lines or one JSON list. Only the named fields are kept, and each is text."""
    try:
        if file.stat().st_size > MAX_BYTES:
            raise UsageError(f"{file} is over {MAX_BYTES // 10**9} GB.")
        text = text_of(file.read_bytes())
        if not text.lstrip().startswith("["):  # each line keeps its number, for an error to name
            text = "[" + re.sub(r"\n\s*", r",\g<0>", text.rstrip()).lstrip(", \t") + "]"
        found = json.loads(text)
    except (OSError, ValueError, RecursionError) as error:
        raise UsageError(f"{file} cannot be read as JSON lines: {error}") from None
    kept = []
    for number, record in enumerate(found, 1):
        given = record if isinstance(record, dict) else {}
        fields = {name: given.get(name) for name in required} | {
            name: given.get(name) or "" for name in optional
        }
        if lacking := [name for name, value in fields.items() if not isinstance(value, str)]:
            raise UsageError(f"{file}: record {number} has no text named {lacking[0]}.")
        kept.append(fields)
    return kept
