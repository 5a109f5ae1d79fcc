"""Training in a process of its own, to be killed or to fork its loaders.

A fork of pytest's process can crash, since earlier tests leave the threads of CARLA, DDS and OpenCV in it. A
new process for each run would spend longer importing torch than training. So one new process imports, does
nothing else, and forks for each run.
"""

import multiprocessing
import os
import signal
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from importlib import import_module

import torch

from driveagent_ros.learning.train import trainer

from support.dataset_fixtures import isolated_learning_in

PATIENCE_S = 300


@contextmanager
def training_processes(cache):
    """Yields a function that trains to a plan, is killed after the step `last`, and returns its exit code."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        yield lambda job, last=None: pool.submit(_fork, cache, job, last).result()


def _fork(*arguments):
    import_module("transformers.models.idefics3.modeling_idefics3")  # Once, and not in each fork.
    child = multiprocessing.get_context("fork").Process(target=_train, args=arguments)
    child.start()
    child.join(PATIENCE_S)
    child.terminate()
    child.join()
    return child.exitcode


def _train(cache, job, last):
    def report(line):
        if (line["stage"], line["step"]) == last:
            os.kill(os.getpid(), signal.SIGKILL)

    torch.set_num_threads(1)
    with isolated_learning_in(cache) as patch:
        patch.setattr(trainer, "draw_curves", lambda *_: None)
        trainer.Trainer(job, report).run()
