"""A provider of your own is a table, here or under `[providers.campus]` in your settings. Its server is a script."""

from pathlib import Path
from tempfile import TemporaryDirectory

from stand_in import scripted

import nbsolve

with TemporaryDirectory() as folder, scripted("It doubles a number: twice.py:1.") as (url, requests):
    Path(folder, "twice.py").write_text("def twice(x): return 2 * x\n")
    campus = {
        "base_url": url,
        "models": {"coder": {"context": 65_536, "input_price": 0.2, "output_price": 0.6}},
    }
    result = nbsolve.ask(
        "what does twice do?", workspace=folder, model="campus:coder", providers={"campus": campus}
    )
print(result)
assert requests[0]["model"] == "coder" and result.cost > 0
