"""How surprised the model is by given replies. What they have in common is read once."""

from collections.abc import Iterator, Sequence

import numpy as np

from nbsolve.models.local.chat import Chat
from nbsolve.models.local.network import CHUNK, Network
from nbsolve.models.protocol import Message, Progress, Reply, Request, Response
from nbsolve.syntax import shared_start


def rate(network: Network, chat: Chat, request: Request, progress: Progress) -> Response:
    texts = [request.start + ending for ending in request.rated]
    prompts = {text: chat.prompt(request.messages, text) for text in texts}
    network.room_after(max(prompts.values(), key=len))
    first, last = min(prompts.values()), max(prompts.values())
    previous = first[: shared_start(first, last)]
    surprises, read, totals = [0.0] * len(previous), len(previous), {}
    for text, tokens in sorted(prompts.items(), key=lambda item: item[1]):  # so that neighbours share most
        known = shared_start(previous, tokens)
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
