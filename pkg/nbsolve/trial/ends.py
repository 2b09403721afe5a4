"""A command's output, however much it prints."""

KEPT_BYTES = 128 << 10


class Ends:
    """Keeps both ends of what it is given."""

    def __init__(self) -> None:
        self._kept, self._dropped = bytearray(), 0

    def add(self, chunk: bytes) -> None:
        self._kept += chunk
        excess = max(0, len(self._kept) - 2 * KEPT_BYTES)
        del self._kept[KEPT_BYTES : KEPT_BYTES + excess]
        self._dropped += excess

    def text(self) -> str:
        marker = f"\n[... {self._dropped:,} bytes left out ...]\n".encode() if self._dropped else b""
        return (self._kept[:KEPT_BYTES] + marker + self._kept[KEPT_BYTES:]).decode(errors="replace")
