"""How surprised the model is by given replies. What they have in common is read once."""

from collections.abc import Iterator, Sequence
from itertools import takewhile

import numpy as np

from nbsolve.models.local.chat import Chat
from nbsolve.models.local.network import CHUNK, Network
from nbsolve.models.protocol import Message, Progress, Reply, Request, Response


def rate(network: Network, chat: Chat, request: Request, progress: Progress) -> Response:
    texts = [request.start + ending for ending in request.rated]
    prompts = {text: chat.prompt(request.messages, text) for text in texts}
    network.room_after(max(prompts.values(), key=len))
    previous = _shared(*prompts.values())
    surprises, read, totals = [0.0] * len(previous), len(previous), {}
    for text, tokens in sorted(prompts.items(), key=lambda item: item[1]):  # so that neighbours share most
        known = len(_shared(previous, tokens))
        surprises[known:] = _surprises(network, tokens, known, progress)
        totals[text], read, previous = sum(surprises), read + len(tokens) - known, tokens
    return Response(tuple(Reply(Message("assistant", text), True, totals[text]) for text in texts), read, 0)


def _surprises(network: Network, tokens: Sequence[int], known: int, progress: Progress) -> Iterator[float]:
    """Of each token after the first `known`."""
    network.read(tokens[: known - 1], progress)
    for begin in range(known - 1, len(tokens) - 1, CHUNK):
        progress("rating", None)
        network.grow(begin - 1, tokens[begin : min(begin + CHUNK, len(tokens) - 1)])
        for slot, logits in network.run(score=True).items():
            top = logits.max()
            yield float(top + np.log(np.exp(logits - top).sum()) - logits[tokens[slot + 1]])


def _shared(*texts: Sequence[int]) -> list[int]:
    return [
        column[0] for column in takewhile(lambda column: len(set(column)) == 1, zip(*texts, strict=False))
    ]
