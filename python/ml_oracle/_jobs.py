"""Hands the jobs of a search to an executor.

An executor cannot address a worker. So a job goes without the data, and again with it if its worker has none.
"""

import os
import pickle
import threading
import uuid
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Executor, Future, wait

from ._native import Study

KEPT = 4
"""How many searches a worker remembers."""
PAUSE = 0.05

_studies: dict[str, Study] = {}
_lock = threading.Lock()
_machine = uuid.uuid4().hex


def _work(search: str, job: bytes, recipe: bytes | None) -> tuple[str, bytes | None]:
    """Returns who it is, and the job's result unless it lacks the data."""
    with _lock:
        study = _studies.pop(search, None) or (pickle.loads(recipe)() if recipe else None)
        if study:
            _studies[search] = study
            for oldest in list(_studies)[:-KEPT]:
                del _studies[oldest]
    return f"{_machine} {os.getpid()}", study.run(job) if study else None


class Dispatcher:
    def __init__(self, executor: Executor, recipe: Callable[[], Study]) -> None:
        self._executor, self._recipe, self._search = executor, pickle.dumps(recipe), uuid.uuid4().hex

    def __call__(self, jobs: list[bytes]) -> list[bytes]:
        results: dict[int, bytes] = {}
        # Each job's place, and the worker whose lack it carries the data for.
        pending: dict[Future[tuple[str, bytes | None]], tuple[int, str | None]] = {}
        waiting = list(range(len(jobs)))

        def submit(place: int, worker: str | None = None) -> None:
            recipe = self._recipe if worker else None
            pending[self._executor.submit(_work, self._search, jobs[place], recipe)] = place, worker

        try:
            done: set[Future[tuple[str, bytes | None]]] = set()
            while waiting or pending:
                # Jobs that found no data wait a moment, in which that can arrive.
                is_quiet = not done or not pending
                while waiting and is_quiet:
                    submit(waiting.pop(0))
                done = wait(pending, PAUSE, FIRST_COMPLETED).done
                for future in done:
                    place, (worker, result) = pending.pop(future)[0], future.result()
                    if result is not None:
                        results[place] = result
                    elif any(worker == served for _, served in pending.values()):
                        waiting.append(place)
                    else:
                        submit(place, worker)
        finally:
            for future in pending:
                future.cancel()
        return [results[place] for place in range(len(jobs))]
