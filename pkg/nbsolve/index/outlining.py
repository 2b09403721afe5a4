"""The symbols that a map shows under each path."""

from collections.abc import Mapping

from nbsolve.index.index import Index
from nbsolve.index.pricing import most_tokens
from nbsolve.index.records import Chunk, Facts, Symbol

_MAX_SIGNATURE = 110  # characters
_LEAST, _SHARERS = 70, 12  # tokens, and files


class Outlines:
    """They draw on one allowance of tokens, of which `left` is unspent."""

    def __init__(self, index: Index, matches: Mapping[str, Mapping[Chunk, float]], allowance: int) -> None:
        self._index, self._matches, self.left = index, matches, allowance
        self.texts: dict[str, str] = {}

    def share(self, shares: Mapping[str, float]) -> None:
        """In order. Each file shares with the next few, so the last get none if there are many."""
        weights = list(shares.values())
        for place, path in enumerate(shares):
            part = weights[place] / sum(weights[place : place + _SHARERS])
            self.grow(path, min(self.left, max(_LEAST, int(self.left * part))))

    def grow(self, path: str, more: int) -> None:
        if more >= _LEAST // 3:
            had = most_tokens(self.texts.get(path, ""))
            lines = _outline(self._index.facts(path), self._matches.get(path, {}), had + more)
            self.texts[path] = "".join(lines)
            self.left -= most_tokens(self.texts[path]) - had


def _outline(facts: Facts, matches: Mapping[Chunk, float], allowance: int) -> list[str]:
    """The symbols that match, then those that others would use, each under its parents and in the file's order."""
    scores: dict[str, float] = {}
    for chunk, score in matches.items():
        scores[chunk.symbol] = max(score, scores.get(chunk.symbol, 0))
    scores.pop("", None)
    # Of overloads, and of a prototype and its body, the last stands for all.
    symbols = {symbol.qualified: symbol for symbol in facts.symbols if symbol.name}

    def order(symbol: Symbol) -> tuple[float, bool, bool, int]:
        is_private = symbol.name.startswith("_") and symbol.name != "__init__"
        return (
            -scores.get(symbol.qualified, 0),
            symbol.kind == "variable",
            is_private,
            len(symbol.scope.split(".")) + bool(symbol.scope),
        )

    lines: dict[Symbol, str] = {}
    allowance -= most_tokens(_more(len(symbols)))
    for symbol in sorted(symbols.values(), key=order):
        family = [symbol]
        while family[-1].scope in symbols:
            family.append(symbols[family[-1].scope])
        new = {
            each: _line(each, len(family) - place) for place, each in enumerate(family) if each not in lines
        }
        if (allowance := allowance - sum(map(most_tokens, new.values()))) < 0:
            break
        lines |= new
    shown = [lines[symbol] for symbol in sorted(lines, key=lambda symbol: (symbol.cell or 0, symbol.line))]
    return shown + ([_more(len(symbols) - len(shown))] if 0 < len(shown) < len(symbols) else [])


def _line(symbol: Symbol, depth: int) -> str:
    cell = "" if symbol.cell is None else f"[{symbol.cell}]:"
    signature = symbol.signature
    cut = signature if len(signature) <= _MAX_SIGNATURE else f"{signature[:_MAX_SIGNATURE]}..."
    return f"{'  ' * depth}{cell}{symbol.line} {cut}\n"


def _more(count: int) -> str:
    return f"  +{count} more\n"
