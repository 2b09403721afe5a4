"""The simulator's job."""

from __future__ import annotations

import sys
from pathlib import Path

import numpy as np

from nbsolve.packs.robotics.simulator import Unusable
from nbsolve.packs.robotics.simulator.episode import Stopped
from nbsolve.packs.robotics.simulator.reaching import reach
from nbsolve.packs.robotics.simulator.robot import Json
from nbsolve.packs.robotics.simulator.tracking import track
from nbsolve.packs.robotics.wire import Hangup, Wire


def run(job: Json) -> Json:
    sys.path += [] if str(Path.cwd()) in sys.path else [str(Path.cwd())]  # for what a trajectory imports
    judge = {"controller": track, "solver": reach}[job["role"]]
    try:
        with Wire(job) as wire, np.errstate(all="ignore"):
            return judge(wire, job["settings"], job["plotted"])
    except Unusable as error:
        return {"unusable": str(error)}
    except (Stopped, Hangup) as error:
        return {"stopped": str(error)}
