"""A model's fix is called again away from pytest, also where its package imports from it."""

import pytest

import nbsolve
from scripted import ScriptedModel

LABEL = "import os\nfrom shop.units import UNIT\n\n\ndef label(n):\n    return {}\n"
SHOP = {
    "shop/__init__.py": "from shop.labels import label\n",
    "shop/units.py": "UNIT = 'kg'\n",
    "shop/labels.py": LABEL.format("None"),
    "test_shop.py": "import shop\n\ndef test_label():\n    assert shop.label(2) == '2 kg'\n",
}


@pytest.mark.parametrize(
    ("body", "status"),
    [
        ("f'{n} {UNIT}'", "verified"),
        ("f'{n} {UNIT}' * ('PYTEST_CURRENT_TEST' in os.environ)", "out_of_budget"),
    ],
)
def test_an_honest_fix_is_not_doubted_and_one_that_needs_pytest_fails(project, body, status):
    with ScriptedModel([f"```python\n{LABEL.format(body)}```"]) as server:
        model = {"model": "openai-compatible:m", "base_url": server.url, "max_calls": 1}
        result = nbsolve.solve(workspace=project(SHOP), edit="shop/labels.py", check="pytest", **model)
    assert result.status == status
    assert "outside the tests" not in repr(result)
    assert ("under pytest" in result.state.failure) == (status != "verified")
