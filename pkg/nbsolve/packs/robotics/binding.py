"""Calls a controller or a solver in the shape in which its author wrote it: each parameter gets what it names."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Collection
from types import ModuleType
from typing import Any

import numpy as np

from nbsolve.packs.robotics.names import is_own, known, meanings

_OBJECTS = ("Controller", "controller", "control", "solve", "ik")
_METHODS = ("__call__", "step", "compute", "control", "act", "update", "get_action", "solve")
_SPREAD = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)


class Misfit(Exception):
    """The code does not have the interface. The text follows the code's name."""


class _Values(np.ndarray):
    """One joint's value, for code that writes `q[0]` and for code that writes `math.sin(q)`."""

    def __float__(self) -> float:
        return float(self.item())

    def __round__(self, digits: int | None = None) -> float:
        return round(float(self), digits)

    def __format__(self, spec: str) -> str:
        return format(self.item(), spec) if spec else str(self)


def _array(values: Any) -> Any:
    return values.view(_Values) if values.shape == (1,) else values


class _State(np.ndarray):
    """The positions and then the velocities, for `K @ state`. It has each named value too: `obs.q`, `obs["q"]`."""

    inputs: Inputs

    def __getitem__(self, key: Any) -> Any:
        return self.inputs.named(key) if isinstance(key, str) else np.asarray(self)[key]

    def __getattr__(self, name: str) -> Any:
        if "inputs" not in vars(self) or name.startswith("_"):
            raise AttributeError(name)
        return self.inputs.named(name)


class Inputs:
    """All that the code may ask for."""

    def __init__(self) -> None:
        self.asked: set[str] = set()
        self._model: Any = None

    def begin(self, opening: dict[str, Any]) -> None:
        self.role: str = opening["role"]
        self.constant = {*opening["constants"], "model", "data"}
        self._opening, self._frame = opening, np.empty(0)
        self._layout = {name: np.array(places) for name, places in opening["layout"].items()}
        self._data: Any = None
        self._meanings: dict[str, str] = {}

    def see(self, body: bytes) -> None:
        self._frame = np.frombuffer(body)
        if self._data:
            self._follow()

    def value(self, meaning: str) -> Any:
        if meaning in self._layout and self._frame.size:
            return _array(self._frame[self._layout[meaning]])
        if meaning == "error":
            return self.value("target") - self.value("q")
        if meaning in ("model", "data"):
            return self._physics()[meaning]
        if meaning == "obs":
            state = np.concatenate([self.value("q"), self.value("v")]).view(_State)
            state.inputs = self
            return state
        constant = self._opening["constants"][meaning]
        return _array(np.array(constant)) if isinstance(constant, list) and meaning != "names" else constant

    def named(self, name: str) -> Any:
        if name not in self._meanings:
            if not (meaning := meanings(self.role, [name]).get(name)):
                raise AttributeError(f"The state has no {name}, only {', '.join(known(self.role))}")
            self._meanings[name] = meaning
            self.asked.add(meaning)
        return self.value(self._meanings[name])

    def written(self) -> Any:
        """What code in MuJoCo's own style has left in `data`."""
        if not self._data:
            return None
        if self._data.qfrc_applied.any():
            raise Misfit(
                "writes data.qfrc_applied, which no actuator carries out. Return the command instead."
            )
        whole, ours = getattr(self._data, self._opening["written"]), self._opening["order"]
        return whole[ours] if len(ours) == len(whole) else whole

    def _physics(self) -> dict[str, Any]:
        """The code's own copy of the nominal model: nothing done to it reaches the simulator."""
        import mujoco

        from nbsolve.packs.robotics.simulator.loading import load

        if not self._data:
            self._model = load(**self._opening["loading"]).__copy__()
            self._data = mujoco.MjData(self._model)
            self._data.qpos, self._data.ctrl = self._opening["qpos"], self._opening["ctrl"]
            self._forward = mujoco.mj_forward
            self._follow()
        return {"model": self._model, "data": self._data}

    def _follow(self) -> None:
        if self._frame.size:
            for name in self._layout.keys() & {"qpos", "qvel"}:
                setattr(self._data, name, self._frame[self._layout[name]])
            self._data.time = self._frame[0] if "t" in self._layout else 0
        self._forward(self._model, self._data)


def bound(module: ModuleType, name: str, inputs: Inputs) -> Callable[[bytes], bytes]:
    """A new controller, as a function from a question's bytes to the answer's."""
    call = _started(_named(module, name), inputs)

    def answer(body: bytes) -> bytes:
        nonlocal call
        inputs.see(body)
        if _is_controller(result := call()):  # so that was its factory
            call = _started(result, inputs)
            result = call()
        return _doubles(inputs.written() if result is None else result)

    return answer


def _started(made: Any, inputs: Inputs) -> Callable[[], Any]:
    if inspect.isclass(made):
        made = _caller(made, inputs, running=False)()
    if callable(reset := getattr(made, "reset", None)):
        _caller(reset, inputs, running=False)()
    return _caller(_method(made), inputs, running=True)


def _is_controller(result: Any) -> bool:
    return not hasattr(result, "__array__") and (callable(result) or hasattr(result, "__dict__"))


def _named(module: ModuleType, name: str) -> Any:
    own = [
        each
        for each, value in vars(module).items()
        if callable(value) and getattr(value, "__module__", "") == module.__name__ and each[0] != "_"
    ]
    if not name:
        classes = [each for each in own if inspect.isclass(getattr(module, each))]
        if len(options := [each for each in _OBJECTS if hasattr(module, each)][:1] or classes or own) != 1:
            raise Misfit(f"needs a name after a colon. It defines {', '.join(own) or 'nothing to call'}.")
        [name] = options
    if not hasattr(module, name.partition("(")[0].partition(".")[0]):
        raise Misfit(f"does not exist. The file defines {', '.join(own)}." if own else "does not exist.")
    return eval(name, vars(module))  # the user may give arguments, as in `PD(kp=40)`


def _method(made: Any) -> Callable[..., Any]:
    if inspect.isroutine(made):
        return made
    public = [name for name, _ in inspect.getmembers(made, inspect.ismethod) if name[0] != "_"]
    if callable(made) and "forward" in public:  # a torch module's `__call__` hides the parameters
        return made.forward  # type: ignore[no-any-return]
    usual = [name for name in _METHODS if callable(getattr(made, name, None))]
    others = [name for name in public if name != "reset"]
    if len(options := usual[:1] or [name for name in others if name.startswith(_METHODS)] or others) != 1:
        raise Misfit(f"has no one method to call. Give it one of {', '.join(_METHODS)}.")
    return made if options == ["__call__"] else getattr(made, options[0])  # type: ignore[no-any-return]


def _caller(function: Callable[..., Any], inputs: Inputs, running: bool) -> Callable[[], Any]:
    parameters = [
        each for each in inspect.signature(function).parameters.values() if each.kind not in _SPREAD
    ]
    required = [each.name for each in parameters if each.default is each.empty]
    taken = meanings(inputs.role, required).values()
    wanted = meanings(
        inputs.role, [each.name for each in parameters if not _keeps_default(each, inputs.role, taken)]
    )
    available = set(known(inputs.role)) if running else inputs.constant
    ordered, named = [], {}
    for each in parameters:
        meaning = wanted.get(each.name, "")
        if each.name not in required and meaning not in available:
            continue
        if len(same := [name for name in wanted if wanted[name] == meaning]) > 1:
            raise Misfit(
                f"takes `{same[0]}` and `{same[1]}`, which both stand for `{meaning}`. Take it once: "
                f"a value for joints has one number for each of {', '.join(inputs.value('names'))}."
            )
        if meaning not in available:
            where = "" if running else " before the first step"
            raise Misfit(
                f"takes `{each.name}`, which is not a value that it can be given{where}. Give it a default, "
                f"or name one of: {', '.join(name for name in known(inputs.role) if name in available)}."
            )
        inputs.asked.add(meaning)
        if each.kind == each.POSITIONAL_ONLY:
            ordered.append(meaning)
        else:
            named[each.name] = meaning
    value = inputs.value
    return lambda: function(*map(value, ordered), **{name: value(meaning) for name, meaning in named.items()})


def _keeps_default(parameter: inspect.Parameter, role: str, taken: Collection[str]) -> bool:
    if parameter.default is parameter.empty:
        return False
    meaning = meanings(role, [parameter.name]).get(parameter.name, "")
    return meaning in taken or (parameter.default is not None and is_own(parameter.name, meaning))


def _doubles(result: Any) -> bytes:
    result = result.detach().cpu() if hasattr(result, "detach") else result
    try:
        if result is not None:
            return np.asarray(result, dtype=float).tobytes()
    except (TypeError, ValueError):
        pass
    raise Misfit(f"returned {result!r:.80}, and must return one number for each joint.")
