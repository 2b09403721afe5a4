import pytest
import torch

from c_kernels import assert_matches
from graphs import graph

DTYPES = [torch.float32, torch.float32, torch.float16, torch.float32, torch.bfloat16]


@pytest.mark.parametrize("seed", range(30))
def test_a_random_graph_matches_its_reference(seed, threaded):
    drawn = graph(seed, DTYPES[seed % len(DTYPES)])
    print(drawn.text)
    assert_matches(drawn.function, drawn.inputs, threaded if seed % 2 else None)
