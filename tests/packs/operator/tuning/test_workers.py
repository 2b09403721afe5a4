"""Kernel search on a pool."""

import pytest
import torch

import nbsolve
from cluster import cluster
from nbsolve.packs.operator.tuning import remote


def ripple(x):
    for _ in range(8):
        x = torch.relu(x * 1.5 + 0.25) - 0.5
    return x


@pytest.mark.slow
def test_a_live_function_is_tuned_on_a_clusters_workers(monkeypatch):
    sent, send = [], remote.Remote.send
    monkeypatch.setattr(remote.Remote, "send", lambda *given: sent.append(given[1]) or send(*given))
    x = torch.randn(64)
    with cluster(2) as (address, _):
        result = nbsolve.tune(ripple, x, compile=False, scheduler=address)
    assert result.status == "verified", result
    assert "ran on workers" in result.tuning["notes"][0]
    torch.testing.assert_close(result.kernel(x), ripple(x))
    proved = [order["candidates"][0]["schedule"] for [order] in sent[1:] if not order["rivals"]]
    assert len(proved) == len(set(proved)) == len(result.tuning["trials"])


def test_a_pool_of_no_size_is_refused():
    with pytest.raises(nbsolve.UsageError, match="--workers"):
        nbsolve.tune(ripple, torch.ones(2), workers=0)
