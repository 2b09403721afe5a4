"""Draws a request's samples together, guessing ahead where they repeat earlier text."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from nbsolve.models.local.chat import Chat
from nbsolve.models.local.network import Network
from nbsolve.models.protocol import Message, Progress, Reply, Request, Response

TEMPERATURE, TOP_K, TOP_P = 0.6, 40, 0.95
GUESSES = 8  # at most, for one sample in one pass


class Sample:
    """One reply in the making. Its last token is not yet in the network, and `slot` holds the one before."""

    def __init__(
        self, chat: Chat, request: Request, prompt: list[int], limit: int, random: np.random.Generator
    ) -> None:
        self._chat, self._request, self._random = chat, request, random
        # Token healing: `start` may end in the middle of what the model knows as one token, so it writes
        # that token again, in any form that keeps the text.
        self._owed = prompt[-1] if request.start else None
        self.tokens = prompt[:-1] if request.start else prompt.copy()
        self.slot = len(self.tokens) - 2
        self._begin = len(self.tokens)
        self._end = len(prompt) + limit
        self._tail = max(0, len(prompt) - 8)  # decoding from here covers a character that is split in tokens
        self._given = len(chat.decode(prompt[self._tail :]))
        self._text = request.start
        self.written = 0
        self.reply: Reply | None = None

    def guess(self) -> list[int]:
        return lookup(self.tokens)[: self._end - len(self.tokens) - 1]

    def advance(self, network: Network, logits: dict[int, NDArray[np.float32]]) -> None:
        """Draw tokens for as long as the network has scored them. A guess never changes what is drawn."""
        while not self.reply and (slot := network.find(self.slot, self.tokens[-1])) is not None:
            self.slot = slot
            self._append(self._draw(logits[slot]))

    def _draw(self, logits: NDArray[np.float32]) -> int:
        temperature = TEMPERATURE if self._request.temperature is None else self._request.temperature
        if self._owed is None:
            return draw(logits, temperature, self._random)
        options = self._chat.respellings(self._owed)
        token = list(options)[draw(logits[list(options)], temperature, self._random)]
        self._owed = options[token]
        return token

    def _append(self, token: int) -> None:
        start = self._request.start
        self.tokens.append(token)
        self.written = min(len(self.tokens) - self._begin, self._request.max_tokens)
        whole = token in self._chat.ends
        if not whole:
            self._text = start + self._chat.decode(self.tokens[self._tail :])[self._given :]
        for stop in self._request.stop:
            found = self._text.find(stop, max(0, len(start) - len(stop) + 1))
            if stop and found >= 0:
                self._text, whole = self._text[: found + len(stop)], True
        if whole or len(self.tokens) >= self._end:
            self.reply = Reply(Message("assistant", self._text), whole)


def generate(
    network: Network, chat: Chat, request: Request, random: np.random.Generator, progress: Progress
) -> Response:
    prompt = chat.prompt(request.messages, request.start)
    limit = min(request.max_tokens, network.room_after(prompt))
    samples = [Sample(chat, request, prompt, limit, own) for own in random.spawn(request.samples)]

    network.read(samples[0].tokens[:-1], progress)
    while active := [sample for sample in samples if not sample.reply]:
        progress("writing", None)
        moves = network.keep([sample.slot for sample in active])
        for sample in active:
            sample.slot = moves[sample.slot]
            network.grow(sample.slot, [sample.tokens[-1], *sample.guess()])
        logits = network.run(score=True)
        for sample in active:
            sample.advance(network, logits)
    replies = tuple(sample.reply for sample in samples if sample.reply)
    return Response(replies, len(prompt), sum(sample.written for sample in samples))


def lookup(tokens: Sequence[int]) -> list[int]:
    """What followed the longest earlier match of the text's end: the longer the match, the more of it."""
    text = np.array(tokens)
    ends, length = np.arange(len(text) - 1), 0
    while length <= GUESSES:
        longer = ends[(ends >= length) & (text[ends - length] == text[-1 - length])]
        if not len(longer):
            break
        ends, length = longer, length + 1
    return list(tokens[ends[-1] + 1 : ends[-1] + length]) if length else []


def draw(logits: NDArray[np.float32], temperature: float, random: np.random.Generator) -> int:
    if temperature <= 0:
        return int(logits.argmax())
    best = np.argpartition(logits, -min(TOP_K, len(logits)))[-TOP_K:]
    best = best[np.argsort(-logits[best])]
    mass = np.cumsum(np.exp((logits[best].astype(np.float64) - logits[best[0]]) / temperature))
    nucleus = mass[np.searchsorted(mass, TOP_P * mass[-1])]
    return int(best[np.searchsorted(mass, random.random() * nucleus)])
