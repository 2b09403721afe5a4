"""A typed function is a tool. The model here is a script: name a real one with `model=`."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal

from stand_in import scripted

import nbsolve


def vat_rate(country: Literal["DE", "FR"]) -> float:
    """The standard rate of VAT."""
    return {"DE": 0.19, "FR": 0.20}[country]


replies = ("vat_rate", {"country": "DE"}), "```python\ndef gross(net):\n    return net * 1.19\n```"
with TemporaryDirectory() as folder, scripted(*replies) as (url, requests):
    Path(folder, "prices.py").write_text("def gross(net):\n    return net\n")
    result = nbsolve.solve(
        "add German VAT",
        workspace=folder,
        edit="prices.py",
        check="python -c 'import prices; assert prices.gross(100) == 119'",
        tools=[vat_rate],
        model="openai-compatible:scripted",
        base_url=url,
    )
print(result)
assert result.status == "verified" and requests[1]["messages"][-1]["content"] == "0.19"
