"""How many of KernelBench's level 1 and 2 problems lower to Triton, with no model and no GPU.

    python benchmarks/kernelbench.py PATH/TO/KernelBench [--no-vendor] [--only PATTERN] [--out results.jsonl]

A problem passes if its first schedule that has a Triton kernel launches one in the checking interpreter on shrunk
shapes, matches the fp64 reference on each case, and compiles for sm_90 at the real shapes. Nothing is timed on a GPU.
"""

import argparse
import json
import time
from pathlib import Path

import torch

from nbsolve.errors import NbsolveError
from nbsolve.packs.operator import compiler, proof, triton


def check(path, vendor, cases):
    problem = compiler.load_problem(path)
    program = compiler.capture(problem.model, problem.inputs)
    allowed = [each for each in triton.schedules(program) if vendor or not each.vendor]
    sources = ((each, triton.emit(program, each, "operator")) for each in allowed)
    schedule, source = next(((each, source) for each, source in sources if source.kernels), (None, None))
    if not source:
        return {"failure": "no schedule has a Triton kernel"}
    small = compiler.shrink(program)
    miniature = triton.emit(small, triton.scaled(schedule, program, small), "operator")
    launches = []

    def interpreted(*arguments):
        result, run = triton.interpret(miniature, "operator", *arguments)
        launches.append(run.launches)
        return result

    evidence = proof.compare(small, interpreted, cases=cases, seed=0)
    resources = triton.compile_ahead(source, program, "operator")
    failure = evidence.failure
    if not all(launches):
        failure = "no kernel was launched"
    elif not all(each.fits for each in resources):
        failure = "a kernel needs more than an H100 has"
    return {
        "failure": failure,
        "schedule": str(schedule),
        "kernels": source.kernels,
        "kernels_when_shrunk": miniature.kernels,
        "vendor_calls": source.vendor_calls,
        "error_over_tolerance": round(evidence.worst, 3),
        "registers": max(each.registers for each in resources),
        "spills": max(each.spills for each in resources),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path, help="the folder that holds level1 and level2")
    parser.add_argument("--no-vendor", action="store_true", help="write matmul and convolution in Triton too")
    parser.add_argument(
        "--only", nargs="+", default=["level[12]/*.py"], help="patterns of files in the folder"
    )
    parser.add_argument("--cases", nargs="+", choices=proof.CASES, help="kinds of input (default: all)")
    parser.add_argument("--out", type=Path, help="a line of JSON for each problem; a rerun resumes from it")
    options = parser.parse_args()
    torch.set_num_threads(1)
    paths = sorted({path for pattern in options.only for path in options.folder.glob(pattern)})
    if not paths:
        parser.error(f"{options.folder} has no such problems")
    earlier = options.out.read_text().splitlines() if options.out and options.out.exists() else []
    done = {row["problem"]: row for row in map(json.loads, earlier)}
    rows = []
    for path in paths:
        name = f"{path.parent.name}/{path.stem}"
        if name not in done:
            start = time.process_time()
            try:
                outcome = check(path, not options.no_vendor, options.cases)
            except NbsolveError as error:
                outcome = {"failure": str(error)}
            done[name] = {"problem": name, **outcome, "cpu_seconds": round(time.process_time() - start, 1)}
            if options.out:
                with options.out.open("a") as out:
                    print(json.dumps(done[name]), file=out)
        rows.append(done[name])
        print(f"{name[:60]:60} {done[name]['cpu_seconds']:5} s  {done[name]['failure'] or 'ok'}", flush=True)
    passed = [row for row in rows if not row["failure"]]
    print(f"{len(passed)} of {len(rows)} pass")
    print(f"{sum(bool(row['vendor_calls']) for row in passed)} of them also keep a vendor call")
    print(f"{sum(row['spills'] > 0 for row in passed)} of them spill registers")


if __name__ == "__main__":
    main()
