"""Measures one peer in a fresh process: `measure` starts it, and `serve` runs inside it."""
import json
import re
import sys
import time
from pathlib import Path

from workloads import WORKLOADS

from harness import process, timing
from harness.problem import Problem, arrays, plain
from harness.result import Answer, Result, checked_epochs

LIMIT = 1800


def measure(workload: str, peer: str, folder: Path) -> Result:
    command = [sys.executable, "-m", "harness.peer", workload, peer, str(time.monotonic())]
    process.run(command, folder, folder / peer, LIMIT)
    found = json.loads((folder / "peer.json").read_text())
    answer = Answer(found["objective"], arrays(found["gradient"]), found["trained"])
    return Result(answer, found["step"], found["cold"], found["peak"])


def serve(workload: str, peer: str, started: str) -> None:
    problem = Problem.load(Path.cwd())
    trainer = WORKLOADS[workload].peers[peer](problem)
    trainer.train(1)
    cold = time.monotonic() - float(started)
    peak = 1024 * int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])

    def seconds(epochs: int) -> float:
        wall, processor = time.perf_counter(), time.process_time()
        trainer.train(epochs)
        return timing.clock(time.perf_counter() - wall, time.process_time() - processor)

    objective, gradient = trainer.evaluate(problem.weights)
    trained, _ = trainer.evaluate(trainer.train(checked_epochs(problem.plan)))
    Path("peer.json").write_text(json.dumps({
        "objective": objective, "gradient": plain(gradient), "trained": trained,
        "step": timing.step_seconds(seconds, problem), "cold": cold, "peak": peak,
    }))


if __name__ == "__main__":
    serve(*sys.argv[1:])
