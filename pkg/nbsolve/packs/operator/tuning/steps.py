"""One step of `jobs`, in the sandbox."""

import os

from nbsolve.packs import Json, Trials

JOBS = "nbsolve.packs.operator.jobs"
# A pool of compilers would start up beside the timed calls, and outlive the job.
_ENV = {"TORCHINDUCTOR_COMPILE_THREADS": "1"}


def step(trials: Trials, order: Json, limit: float) -> Json:
    """Its report, or else an `error`."""
    env = _ENV | {name: os.environ[name] for name in ("CC", "CXX") if name in os.environ}
    trial = trials.job(JOBS, {}, limit, env=env, memory=trials.policy.memory, **order)
    if trial.report is None:
        return {"error": f"{trial.ending} {trial.output.rpartition(chr(10))[2]}".strip()}
    return trial.report
