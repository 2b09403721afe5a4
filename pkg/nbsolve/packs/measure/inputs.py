"""Inputs for a function, as the texts between a call's brackets."""

import ast
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice, product
from random import Random
from typing import Any

from nbsolve.strategies.inputs import further_inputs
from nbsolve.trial.witness import literal

_GUESSES = ("int", "list[int]", "str", "list[str]", "dict[str, int]", "list[list[int]]")
_MAX_GUESSES, _MAX_SIMPLER = 36, 60
_SMALL, _LARGE, _FIRST = 8, 40, 30  # sizes, and how many inputs are small in any case
_LISTS = ("list", "List", "Sequence", "MutableSequence", "Iterable", "Collection")
_DICTS = ("dict", "Dict", "Mapping", "MutableMapping")
_SETS = ("set", "Set", "AbstractSet", "frozenset", "FrozenSet")

Hints = Sequence[tuple[str, ast.expr | None]]  # for each parameter, `name=` or nothing, and its annotation


class _Unknown(Exception):
    """No value can be made for a type."""


def hints_of(function: ast.FunctionDef | ast.AsyncFunctionDef) -> Hints:
    """A parameter with a default is left to it, unless its type is known."""
    spec = function.args
    positional = [*spec.posonlyargs, *spec.args]
    required = len(positional) - len(spec.defaults)
    hints = [("", each.annotation) for each in positional[:required] if each.arg != "cls"]
    named = [(each, False) for each in positional[required:] if each in spec.args]
    named += [(each, not default) for each, default in zip(spec.kwonlyargs, spec.kw_defaults, strict=True)]
    wanted = [each for each, is_needed in named if is_needed or _is_known(each.annotation)]
    return [*hints, *((f"{each.arg}=", each.annotation) for each in wanted)]


def are_known(hints: Hints) -> bool:
    return all(_is_known(hint) for _, hint in hints)


def guesses(hints: Hints) -> Iterator[Hints]:
    """Common types in place of the hints that are missing."""
    common = [ast.parse(text, mode="eval").body for text in _GUESSES]
    options = [[(key, each) for each in ([hint] if _is_known(hint) else common)] for key, hint in hints]
    return islice(product(*options), _MAX_GUESSES)


def from_hints(hints: Hints, count: int, random: Random) -> list[str]:
    """The small ones first."""
    sizes = (min(turn // 3, _SMALL) if turn < max(_FIRST, 0.7 * count) else _LARGE for turn in range(count))
    drawn = (", ".join(key + _sample(hint, random, size) for key, hint in hints) for size in sizes)
    return list(dict.fromkeys(drawn))


def like(examples: Sequence[str], count: int, random: Random) -> list[str]:
    """Others in the evident domain of those examples that are plain data."""
    seen = [values for text in examples if (values := _values(text)) is not None]
    return [text for values in further_inputs(seen, count, random.getrandbits(32)) if (text := spelt(values))]


def simpler(text: str) -> list[str]:
    """Inputs with one thing left out or made smaller."""
    values = _values(text) or ()
    found = (
        spelt((*values[:index], smaller, *values[index + 1 :]))
        for index, value in enumerate(values)
        for smaller in _smaller(value)
    )
    return list(dict.fromkeys(islice(filter(None, found), _MAX_SIMPLER)))


def is_plain(text: str) -> bool:
    return _values(text) is not None


def spelt(values: tuple[object, ...]) -> str:
    return (literal(values) or "()")[1:-1].removesuffix(",")


def _values(text: str) -> tuple[Any, ...] | None:
    with suppress(ValueError, SyntaxError, TypeError):
        return tuple(ast.literal_eval(f"[{text}]"))
    return None


def _smaller(value: Any) -> Iterator[Any]:
    if isinstance(value, list | tuple | str) and value:
        half = len(value) // 2
        yield from (value[:half], value[half:]) if half > 1 else ()
        whole: Any = value
        yield from (whole[:index] + whole[index + 1 :] for index in range(len(value)))
        for index, item in enumerate(value if isinstance(value, list) else ()):
            yield from ([*value[:index], smaller, *value[index + 1 :]] for smaller in _smaller(item))
    elif isinstance(value, dict):
        yield from ({key: item for key, item in value.items() if key != gone} for gone in value)
    elif type(value) in (int, float):
        yield from (type(value)(number) for number in (0, 1, value // 2) if abs(number) < abs(value))


def _is_known(hint: ast.expr | None) -> bool:
    with suppress(_Unknown, SyntaxError):
        return all(_sample(hint, Random(seed), 3) for seed in range(8))
    return False


def _sample(hint: ast.expr | None, random: Random, size: int) -> str:
    match hint:
        case ast.Constant(value=None):
            return "None"
        case ast.Constant(value=str(text)):
            return _sample(ast.parse(text, mode="eval").body, random, size)
        case ast.BinOp(left=left, right=right):
            return _sample(random.choice((left, right)), random, size)
        case ast.Name(id=name) | ast.Attribute(attr=name):
            return _of_type(name, [], random, size, ast.unparse(hint))
        case ast.Subscript(value=ast.Name(id=name) | ast.Attribute(attr=name), slice=inner):
            inside = list(inner.elts) if isinstance(inner, ast.Tuple) else [inner]
            return _of_type(name, inside, random, size, ast.unparse(hint))
    raise _Unknown


def _of_type(name: str, inside: list[ast.expr], random: Random, size: int, whole: str) -> str:
    def one(hint: ast.expr) -> str:
        return _sample(hint, random, min(size, 4))

    def several(hint: ast.expr) -> str:
        return ", ".join(one(hint) for _ in range(random.randint(0, size)))

    first, second, *_ = *inside, ast.Name("int"), ast.Name("int")
    if name in _LISTS:
        return f"[{several(first)}]"
    if name in _SETS:
        return f"{'frozen' if name.lower().startswith('frozen') else ''}set([{several(first)}])"
    if name in _DICTS:
        return "{" + ", ".join(f"{one(first)}: {one(second)}" for _ in range(random.randint(0, size))) + "}"
    match name:
        case "bool":
            return repr(random.random() < 0.5)
        case "int":
            return repr(random.randint(-size, 3 * size))
        case "float":
            return repr(
                random.choice((float(random.randint(-size, size)), round(random.gauss(0, 5 * size), 2)))
            )
        case "str" | "bytes":
            text = "".join(random.choices("aabbcAB 1,", k=random.randint(0, 2 * size)))
            return repr(text if name == "str" else text.encode())
        case "tuple" | "Tuple":
            is_fixed = inside and ast.unparse(inside[-1]) != "..."
            items = ", ".join(map(one, inside)) if is_fixed else several(first)
            return f"({items}{',' if items else ''})"
        case "Optional":
            return "None" if random.random() < 0.2 else _sample(first, random, size)
        case "Union":
            return _sample(random.choice(inside), random, size)
        case "Annotated":
            return _sample(first, random, size)
        case "Literal":
            return ast.unparse(random.choice(inside))
        case "ndarray" | "NDArray" | "ArrayLike" | "Series" | "Tensor":
            maker = {"Series": "pd.Series", "Tensor": "torch.tensor"}.get(name, "np.array")
            item = ast.Name("int" if "int" in whole else "float")
            return f"{maker}([{', '.join(one(item) for _ in range(size + 1))}])"  # so that two can be paired
    raise _Unknown
