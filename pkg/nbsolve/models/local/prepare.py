"""The program that downloads and converts a model: `python -m ...prepare SOURCE TARGET`.

It prints a JSON line for each step, `[status, share]`, and if it fails, a last line with the reason.
"""

import json
import shutil
import sys
from pathlib import Path
from typing import Any

from huggingface_hub import errors, snapshot_download
from huggingface_hub.utils.tqdm import tqdm

from nbsolve.models.local.chat import Chat
from nbsolve.models.local.convert import convert
from nbsolve.models.local.shape import Shape

SMALL_FILES = [
    "config.json",
    "generation_config.json",
    "tokenizer.json",
    "tokenizer_config.json",
    "chat_template.jinja",
]


def say(status: str, share: float | None) -> None:
    print(json.dumps([status, share]), flush=True)


class Bar(tqdm):
    """Stands in for the hub's progress bars, and reports those that count bytes."""

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options | {"disable": True})  # type: ignore[no-untyped-call]
        self.counts_bytes = options.get("unit") == "B"

    def update(self, n: float | None = 1) -> None:
        self.n += n or 0
        if self.counts_bytes and self.total:
            say("downloading", min(1, self.n / self.total))


def fetch(source: str, patterns: list[str]) -> Path:
    if Path(source).is_absolute():
        return Path(source)
    say("downloading", None)
    return Path(snapshot_download(source, allow_patterns=patterns, tqdm_class=Bar))


def prepare(source: str, target: Path) -> None:
    folder = fetch(source, SMALL_FILES)
    Shape.read(folder), Chat(folder)  # refuse a model before fetching gigabytes of it
    convert(fetch(source, ["model*.safetensors"]), target, say)
    for name in SMALL_FILES:
        if (folder / name).exists():
            shutil.copyfile(folder / name, target / name)


def explain(error: Exception) -> str:
    match error:
        case errors.GatedRepoError():
            return "it is gated: accept its terms on the Hugging Face hub and run `hf auth login`"
        case errors.RepositoryNotFoundError():
            return "the Hugging Face hub has no such model"
        case errors.LocalEntryNotFoundError():
            return (
                "its first use downloads it, and the Hugging Face hub is out of reach; go online or use none"
            )
        case KeyError():
            return f"its configuration lacks {error}"
    return " ".join(str(error).split()) or type(error).__name__


if __name__ == "__main__":
    try:
        prepare(sys.argv[1], Path(sys.argv[2]))
    except Exception as error:
        sys.exit(explain(error))
