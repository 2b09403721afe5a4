"""What both views, and a model, are told of a tuned kernel."""

import re

from nbsolve.events import Json, State

_GUARDS = (
    "Your own code runs instead on other shapes, strides or dtypes, and whenever a gradient is needed: "
    "call it under `torch.no_grad()`. The tuned function's `calls` counts how often each has run."
)
_NOISY, _MAX_NOISE = "The times were noisy, so the gain is rough: tune again on a quiet machine.", 0.25
_PRECISION = "fp32 arithmetic, with TF32 off, rounded to each result's dtype"
_OWN_C = re.compile(r"^static void kernel_0\(.*", re.MULTILINE | re.DOTALL)


def duration(seconds: float) -> str:
    unit, size = ("s", 1.0) if seconds >= 1 else ("ms", 1e-3) if seconds >= 1e-3 else ("µs", 1e-6)
    return f"{float(f'{seconds / size:.3g}'):g} {unit}"


def contract(terms: Json) -> dict[str, str]:
    return {
        "Maths": "\n".join(terms["maths"]),
        "Takes": "\n".join(map(_tensor, terms["arguments"])),
        "Gives": "\n".join(map(_tensor, terms["outputs"])),
        "Precision": _PRECISION,
        "Device": terms["device"],
    }


def gain(best: Json) -> str:
    gains = [(best.get("speedup"), "eager"), (best.get("compile_speedup"), "torch.compile")]
    return ", ".join(f"{ratio:.2f}x {rival}" for ratio, rival in gains if ratio) + "."


def speed(best: Json) -> list[str]:
    if "seconds" not in best:
        return []
    rivals = {"eager": "eager", "compile": "torch.compile", "copy": "a copy of the same bytes (the roofline)"}
    others = ", ".join(f"{label} {duration(best[name])}" for name, label in rivals.items() if name in best)
    lines = [f"{duration(best['seconds'])} a call, ± {best['noise']:.0%}, guards included; {others}."]
    return lines + (["torch.compile was faster."] if best.get("compile_speedup", 1) < 0.98 else [])


def resources(needs: Json) -> str:
    return (
        f"For sm_90 at the real shapes: {needs['registers']} registers, {needs['shared']:,} bytes of shared "
        f"memory, {needs['spills'] or 'no'} bytes spilt."
    )


def hot_spots(spots: list[Json]) -> str:
    return ", ".join(f"{spot['name']} {spot['share']:.0%}" for spot in spots) + " (by Nsight Systems)."


def outcome(state: State) -> dict[str, str]:
    """The best kernel so far, by topic."""
    found = state.findings
    if not (best := found.get("best")):
        return {}
    where = (
        "the checking interpreter, on shrunk shapes"
        if found["target"] == "interpreter"
        else "another process"
    )
    language = "C" if found["backend"] == "c" else "Triton"
    author = "written by the model" if best["origin"] == "model" else f"schedule: {best['schedule']}"
    tried = (
        "The schedule was cached for this device"
        if found.get("cached")
        else f"{max(len(state.trials), 1)} tried"
    )
    wait = (
        f"; torch.compile's first call took {found['compile_wait']:.1f} s" if "compile_wait" in found else ""
    )
    untimed = "No GPU time was measured." if found["target"] == "interpreter" else "Not timed yet."
    rows = {
        "Kernel": f"{language}, {author}. {tried}. The first was verified after {found['first_verified']:.1f} s{wait}.",
        "Speed": " ".join(speed(best)) or untimed,
        "Proof": f"Run in {where}, it matches fp64 on fresh inputs: {', '.join(best['cases'])}. "
        f"Its worst error is at most {best['worst']:.0%} of the tolerance, which is tied to eager's own.",
        "Vendor calls": f"Kept: {', '.join(best['vendor_calls'])}." if best["vendor_calls"] else "None.",
    }
    if "registers" in best:
        rows["Compiled"] = resources(best)
    if "hot_spots" in best:
        rows["Hot spots"] = hot_spots(best["hot_spots"])
    return rows


def caveats(findings: Json) -> list[str]:
    doubts = {
        "It ran only in an interpreter, on shrunk shapes, and may be slower than eager.": (
            findings["target"] == "interpreter"
        ),
        "A model wrote it: read it before you keep it.": findings["best"]["origin"] == "model",
    }
    return [doubt for doubt, holds in doubts.items() if holds]


def remarks(state: State) -> list[str]:
    found = state.findings
    refusal = [found["refusal"]] if found["refusal"] not in state.reason else []
    noisy = [_NOISY] if (found.get("best") or {}).get("noise", 0) > _MAX_NOISE else []
    return [*refusal, *found["notes"], *noisy, *([*caveats(found), _GUARDS] if state.proposal else [])]


def source(text: str) -> str:
    """The operator's own part of a kernel: a C module starts with a loader and definitions that many share."""
    own = _OWN_C.search(text)
    return (own[0].replace('\n"""\n\n', "\n", 1) if own else text).strip()


def _tensor(tensor: Json) -> str:
    layout = f"{tensor['name']}: {tensor['dtype']} {tensor['shape']}, strides {tensor['strides']}"
    return layout + (", updated in place" if tensor["updated"] else "")
