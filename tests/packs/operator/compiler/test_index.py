import itertools
import random

from nbsolve.packs.operator.compiler.index import Axis, Index, Quotient, flatten, strided, unflatten, walk


def evaluate(index, at):
    values = [
        at[term] if isinstance(term, Axis) else evaluate(term.dividend, at) // term.divisor
        for term, _ in index.terms
    ]
    return index.constant + sum(value * each for value, (_, each) in zip(values, index.terms, strict=True))


def test_simplifying_keeps_the_value_the_range_and_dividends_positive():
    draw = random.Random(0)
    for _ in range(300):
        axes = [Axis.new(draw.randint(1, 6)) for _ in range(3)]
        strides = [draw.choice([-6, -1, 1, 2, 3, 4, 6, 12]) for _ in axes]
        shift, first, second, third = draw.randint(-9, 9), *(draw.randint(1, 12) for _ in range(3))
        index = ((strided(axes, strides) + shift) // first % second + 1) // third
        assert all(node.dividend.low >= 0 for node in walk(index) if isinstance(node, Quotient))
        for point in itertools.product(*(range(axis.size) for axis in axes)):
            flat = sum(each * stride for each, stride in zip(point, strides, strict=True)) + shift
            value = evaluate(index, dict(zip(axes, point, strict=True)))
            assert value == (flat // first % second + 1) // third
            assert index.low <= value <= index.high


def test_a_reshape_of_dense_memory_needs_no_division():
    flat = flatten([Axis.new(6), Axis.new(4)])
    assert strided(unflatten(flat, [8, 3]), [3, 1]) is flat
    assert Index.of(Axis.new(1)) is Index.of(0)
