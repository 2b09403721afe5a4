"""`--events`: a line of JSON for each event as it happens, and then one for the result."""

from argparse import Namespace

from nbsolve.cli.outcome import Front, Outcome
from nbsolve.events import Json
from nbsolve.hosts.jobs import Job
from nbsolve.hosts.stdio import Output


def streamed(arguments: Namespace, front: Front) -> Outcome:
    """It keeps standard output for itself, so the usual text goes to standard error."""
    output = Output()

    def tell(event: Json) -> None:
        if not output.send(event):  # as after `| head`
            job.stop()

    job = Job(arguments, tell, front.watch, front.name)
    outcome = job.run()
    output.send({"kind": "result", **outcome.json})
    return outcome
