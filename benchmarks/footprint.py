"""Samples the memory and open files of a run's processes."""

import time
from contextlib import suppress
from dataclasses import dataclass

import psutil
from runs import Run

EVERY_S = 0.5


@dataclass(frozen=True)
class Sample:
    finished: int
    resident_mb: float
    """Summed, so a library that several processes share counts for each."""
    open_files: int
    threads: int


def follow(run: Run) -> list[Sample]:
    """Samples the run until it ends."""
    samples = []
    while run.is_running:
        with suppress(psutil.Error):
            root = psutil.Process(run.popen.pid)
            family = [root, *root.children(recursive=True)]
            samples.append(
                Sample(
                    len(list(run.out.glob("routes/*/route.json"))),
                    sum(process.memory_info().rss for process in family) / 1e6,
                    sum(process.num_fds() for process in family),
                    sum(process.num_threads() for process in family),
                )
            )
        time.sleep(EVERY_S)
    run.finish()
    return samples
