"""Near-miss columns, index labels and dict keys."""

import ast
import re
from collections.abc import Iterable, Iterator
from itertools import islice, product

from nbsolve.quickfix.code import Code, Fix, name_of, root_of
from nbsolve.quickfix.failure import Failure, causes_of, message_of
from nbsolve.quickfix.spelling import is_plural, is_typo, near_misses
from nbsolve.quickfix.values import is_a, is_frame, is_series, labels, table_of

_MAX_READINGS = 6
_ABOUT_COLUMNS = re.compile(
    r"Could not interpret (?:value|input)|not the name of a column|Missing column|Usecols do not match"
)
_QUOTED = re.compile(r"'([^']+)'|\"([^\"]+)\"|`([^`]+)`|Column not found: (.+)")


def misspelt_keys(failure: Failure) -> Iterator[Fix]:
    code, keys = failure.code, missing_keys(failure.error)
    known = _known_labels(failure) if keys else {}
    sites = {key: found for key in keys if key not in known and (found := _sites(failure, key))}
    readings = [
        [(key, right) for right in near_misses(key, known) if not _could_be_both(failure, key, right)]
        for key in sites
    ]
    for changes in islice(product(*readings), _MAX_READINGS):
        note = ", and ".join(f"`{key}` is not a {known[right]}; `{right}` is" for key, right in changes)
        yield code.fix(note, [code.restring(site, right) for key, right in changes for site in sites[key]])


def _sites(failure: Failure, key: str) -> list[ast.Constant]:
    """The literals that spell the key for the failing statement, and for the same owner elsewhere."""
    code = failure.code
    literals = code.strings(key, failure.statement)
    if not literals:  # perhaps `columns = [...]`, further up
        used = {name.id for name in failure.nearby(ast.Name)}
        values = [node.value for node in code.all(ast.Assign) if name_of(node.targets[0]) in used]
        return code.strings(key, (item for value in values for item in getattr(value, "elts", [value])))
    sites = [site for site in literals if failure.node in (None, *code.ancestors(site))] or literals
    owners = {_owner(failure, site) for site in sites}
    others = [site for site in code.strings(key, code.parents) if _owner(failure, site) in owners]
    # Where another statement creates the key, other uses can mean that new key.
    created = any(_is_assigned(code, site) and site not in failure.statement for site in others)
    return sites if created else others


def misspelt_query_names(failure: Failure) -> Iterator[Fix]:
    """Columns named inside the expression of `query` or `eval`."""
    if not (
        is_a(failure.error, "pandas.UndefinedVariableError") and (said := failure.says(r"^name '(\w+)'"))
    ):
        return
    code, word = failure.code, re.compile(rf"(?<![\w@.'\"]){said[1]}\b")
    for right in near_misses(said[1], _known_labels(failure)):
        spelt = right if right.isidentifier() else f"`{right}`"
        edits = [
            code.restring(text, word.sub(spelt, text.value))
            for call in failure.suspects(ast.Call)
            for text in call.args[:1]
            if isinstance(text, ast.Constant) and isinstance(text.value, str)
        ]
        yield code.fix(f"`{said[1]}` is not a column; `{right}` is", edits)


def missing_keys(error: BaseException) -> list[str]:
    """The text keys that the error can be about: a dict gives the key itself, pandas often a sentence."""
    if not (isinstance(error, KeyError) or _ABOUT_COLUMNS.search(message_of(error))):
        return []
    keys = []
    for cause in causes_of(error):
        message = message_of(cause)
        quoted = _QUOTED.findall(re.sub(r"dtype='\w+'", "", message))
        keys += [message, *map("".join, quoted)]
        lists = [part for part in cause.args if type(part) is list]
        keys += [key for part in lists for key in part if isinstance(key, str)]
    return list(dict.fromkeys(filter(None, keys)))


def labels_of(owners: Iterable[object]) -> dict[str, str]:
    """Each label that these values can be indexed by, with what to call it."""
    known: dict[str, str] = {}
    for owner in owners:
        if is_frame(owner):
            known |= dict.fromkeys(labels(getattr(owner, "columns", None)), "column")
        elif is_series(owner):
            known |= dict.fromkeys(labels(getattr(owner, "index", None)), "label")
        else:
            known |= dict.fromkeys(labels(owner), "key" if is_a(owner, "dict") else "label")
    return known


def _known_labels(failure: Failure) -> dict[str, str]:
    """The labels of what was being indexed, as pandas saw it if it can tell, else as the cell names it."""
    tables = [table_of(receiver) for receiver in failure.receivers()]
    frames = [table for table in tables if is_frame(table) or is_series(table)]
    indexes = [table for table in tables if is_a(table, "pandas.Index")]
    if known := labels_of(indexes[-1:] or frames[-1:]):
        columns = labels_of(frames)
        return {label: columns.get(label, kind) for label, kind in known.items()}
    if subscripts := failure.suspects(ast.Subscript):
        return labels_of(failure.value(node.value) for node in subscripts)
    return labels_of(filter(is_frame, map(failure.value, failure.nearby(ast.Name))))


def _owner(failure: Failure, site: ast.Constant) -> object:
    """The name of the variable that a literal indexes. A literal with no such owner is its own."""
    for node in failure.code.ancestors(site):
        if isinstance(node, ast.Subscript) or (isinstance(node, ast.Call) and site in failure.statement):
            return root_of(node)
        if isinstance(node, ast.Call | ast.stmt):
            break
    return site


def _is_assigned(code: Code, site: ast.Constant) -> bool:
    target = code.parents[site]
    stored = isinstance(getattr(target, "ctx", None), ast.Store)
    return stored and not isinstance(code.parents[target], ast.AugAssign)


def _could_be_both(failure: Failure, key: str, right: str) -> bool:
    """Whether the two can be different columns, one of which is gone because the cell has run before."""
    removes = failure.nearby(ast.Delete) or any(
        node.attr in ("drop", "pop") for node in failure.nearby(ast.Attribute)
    )
    spelt = failure.code.strings(right, failure.code.parents)
    if is_plural(key, right):
        return bool(removes or spelt)
    return bool(removes and spelt and not is_typo(key, right))
