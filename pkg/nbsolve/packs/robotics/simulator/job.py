"""The simulator's job."""

from __future__ import annotations

import numpy as np

from nbsolve.packs.robotics.simulator import Unusable
from nbsolve.packs.robotics.simulator.episode import Stopped
from nbsolve.packs.robotics.simulator.reaching import reach
from nbsolve.packs.robotics.simulator.robot import Json
from nbsolve.packs.robotics.simulator.tracking import track
from nbsolve.packs.robotics.wire import Hangup, Wire


def run(job: Json) -> Json:
    judge = {"controller": track, "solver": reach}[job["role"]]
    try:
        with Wire(job) as wire, np.errstate(all="ignore"):
            return judge(wire, job["settings"], job["thorough"])
    except Unusable as error:
        return {"unusable": str(error)}
    except (Stopped, Hangup) as error:
        return {"stopped": str(error)}
