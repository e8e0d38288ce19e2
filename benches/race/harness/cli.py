"""Race `orc` against the tools that people use today."""
import argparse
import os
import tempfile
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path

from workloads import WORKLOADS

from harness import orc, peer, process, report
from harness.problem import Draw, Workload
from harness.report import Outcome, Row
from harness.result import Answer, Failure, Result, check


def parse() -> argparse.Namespace:
    cli = argparse.ArgumentParser(description=__doc__, epilog="workloads: " + ", ".join(WORKLOADS))
    cli.add_argument("--orc", type=Path, default=Path("target/release/orc"), metavar="PATH")
    cli.add_argument("--seed", type=int, default=0, metavar="N",
                     help="other than 0, it also varies the sizes")
    cli.add_argument("--scale", type=float, default=1.0, metavar="S",
                     help="multiplies the size of the data")
    cli.add_argument("--threads", type=int, default=1, metavar="N",
                     help="cores for every contestant (default: 1)")
    cli.add_argument("--peers-only", action="store_true", help="leave out orc")
    cli.add_argument("--fastest-only", action="store_true",
                     help="run only the peer known to be the fastest")
    cli.add_argument("--target", type=float, metavar="RATIO",
                     help="one target for all, in place of each workload's own")
    cli.add_argument("--keep", type=Path, metavar="DIR",
                     help="write each workload's model, data and start weights there, and stop")
    cli.add_argument("workloads", nargs="*", default=list(WORKLOADS), metavar="WORKLOAD")
    options = cli.parse_intermixed_args()
    if unknown := [name for name in options.workloads if name not in WORKLOADS]:
        cli.error(f"no workload {unknown[0]}; choose from {', '.join(WORKLOADS)}")
    if options.seed < 0 or not options.scale > 0:
        cli.error("--seed must not be negative, and --scale must be positive")
    if not 1 <= options.threads <= len(os.sched_getaffinity(0)):
        cli.error(f"--threads must be from 1 to {len(os.sched_getaffinity(0))}")
    if not (options.peers_only or options.keep or options.orc.is_file()):
        cli.error(f"no {options.orc}: run `cargo build --release` first, or pass --peers-only")
    return options


def race(workload: Workload, target: float, options: argparse.Namespace) -> Outcome:
    problem = workload.generate(Draw(workload.name, options.seed, options.scale))
    report.heading(workload.name, problem.shape)
    reference: Answer | None = None

    def enter(name: str, measure: Callable[[], Result]) -> Row:
        nonlocal reference
        row = Row(name)
        try:
            row.result = measure()
            if reference:
                row.errors = check(row.result.answer, reference, workload.tolerance)
            elif name != "orc":
                reference, row.errors = row.result.answer, "reference"
        except Failure as why:
            row.failure = str(why)
        report.row(row)
        return row

    with tempfile.TemporaryDirectory(prefix="race-") as scratch:
        folder = Path(scratch)
        problem.save(folder)
        names = list(workload.peers)[:1 if options.fastest_only else None]
        peers = [enter(name, partial(peer.measure, workload.name, name, folder)) for name in names]
        ours = None
        if not options.peers_only:
            ours = enter("orc", partial(orc.measure, options.orc.resolve(), problem, folder))
    return Outcome(workload.name, target, peers, ours)


def main(targets: Mapping[str, float]) -> int:
    options = parse()
    if options.keep:
        for name in options.workloads:
            (options.keep / name).mkdir(parents=True, exist_ok=True)
            problem = WORKLOADS[name].generate(Draw(name, options.seed, options.scale))
            problem.save(options.keep / name)
        return 0
    cores = process.pin(options.threads)
    print(f"seed {options.seed}, scale {options.scale:g}, cores {cores}")
    outcomes = [race(WORKLOADS[name], options.target or targets[name], options)
                for name in options.workloads]
    report.summary(outcomes)
    return 0 if all(outcome.verdict == "ok" for outcome in outcomes) else 1
