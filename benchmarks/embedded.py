"""When each step of the embedded model's reply begins, for one sample and for four.

python benchmarks/embedded.py [MODEL]    by default `local`. A new NBSOLVE_HOME also times the conversion
"""

import sys
import time

from nbsolve import places
from nbsolve.models import Message, Model, Request, open_model

TASK = '''```python
def mean_gap(numbers: list[float]) -> float:
    """Return the mean absolute deviation of the numbers around their mean."""
    mean = sum(numbers) / len(numbers)
    total = 0.0
    for number in numbers:
        total += abs(number - mean)
    return total / mean
```
This fails: assert mean_gap([1.0, 2.0, 3.0, 4.0]) == 1.0'''
MESSAGES = (
    Message("system", "You fix Python bugs. Reply with the corrected code in one block."),
    Message("user", TASK),
)


def report(model: Model, samples: int, temperature: float) -> None:
    request = Request(MESSAGES, 120, (), samples, temperature, "```python\n", ("\n```",))
    began, steps = time.perf_counter(), {}
    response = model.complete(request, lambda step, _: steps.setdefault(step, time.perf_counter() - began))
    steps["Done"] = time.perf_counter() - began
    print(f"Samples: {samples}. Tokens: {response.input_tokens} in, {response.output_tokens} out.")
    for step, seconds in steps.items():
        print(f"{seconds:6.1f} s  {step}")


if __name__ == "__main__":
    model = open_model(sys.argv[1] if sys.argv[1:] else "local", home=places.lasting())
    report(model, 1, 0)
    report(model, 4, 0.8)
