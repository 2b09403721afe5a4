"""Whatever a Python user would call a function is a tool."""

from __future__ import annotations

import functools
import json
import threading
from typing import TYPE_CHECKING, Annotated

import pytest
from pydantic import BaseModel, Field

import nbsolve
from nbsolve.packs import Tool, ToolError

if TYPE_CHECKING:
    from decimal import Context

    from nbsolve.packs import Desk

LOCK = threading.Lock()


class Point(BaseModel):
    x: int


class Shop:
    """Sell things."""

    def __call__(self, count: int):
        return count

    def price(self, item: str, /, at: Point | None = None):
        """Give a price."""
        return {item: at and at.x}


def query(sql: str, token: str = "", **more: object) -> Context:
    """Run a query."""
    return f"{sql} {token}"


@functools.cache
def limited(low: Annotated[int, Field(ge=1)], high: int = Field(9, description="the most")):
    """Count."""
    return [low, high]


def guarded(desk: Desk, lock=LOCK):
    """Hold the lock."""
    return lock is LOCK


@pytest.mark.parametrize(
    ("function", "told", "arguments", "output"),
    [
        (Shop(), "Shop: Sell things. count", {"count": 2}, "2"),
        (Shop().price, "price: Give a price. item at", {"item": "a", "at": {"x": 1}}, '{"a":1}'),
        (
            functools.partial(query, token="mine"),
            "query: Run a query. sql",
            {"sql": "a", "token": "b"},
            "a mine",
        ),
        (limited, "limited: Count. low high", {"low": 1}, "[1,9]"),
        (guarded, "guarded: Hold the lock. lock", {}, "true"),
    ],
)
def test_a_callable_is_described_and_called(function, told, arguments, output):
    tool = Tool.of(function)
    schema = tool.schema
    assert (
        " ".join([f"{schema['name']}:", schema["description"], *schema["parameters"]["properties"]]) == told
    )
    assert tool(nbsolve.packs.Desk(None, None, None), json.dumps(arguments)) == output
    assert "mine" not in json.dumps(schema)


def test_a_fields_bounds_and_description_hold():
    tool = Tool.of(limited)
    assert tool.schema["parameters"]["properties"]["high"]["description"] == "the most"
    with pytest.raises(ToolError, match="low: Input should be greater"):
        tool(None, '{"low": 0}')


def unknown(context: Context): ...


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"tools": query}, "a list of functions"),
        ({"tools": [query, functools.partial(query)]}, "Two tools are called query"),
        ({"tools": [unknown]}, "types that its module imports: name 'Context'"),
        ({"packs": [json]}, "a list of Packs"),
    ],
)
def test_what_is_no_tool_is_refused_in_a_line(project, options, said):
    with pytest.raises(nbsolve.UsageError, match=said):
        nbsolve.inspect("x", workspace=project(), **options)
