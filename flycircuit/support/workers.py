"""Run the points of a sweep or a fit on local cores, or on a Dask cluster."""

import logging
import os
import signal
import threading
import time
import warnings
from collections.abc import Iterator
from concurrent.futures import BrokenExecutor, CancelledError
from contextlib import AbstractContextManager, contextmanager

from joblib import parallel_config
from threadpoolctl import threadpool_limits

from flycircuit.support.errors import FlycircuitError, FlycircuitWarning

# A process has one list of warnings and one count of threads, so its points take turns.
_ONE_AT_A_TIME = threading.RLock()


def workers(jobs: int, scheduler: str | None) -> AbstractContextManager[None]:
    """Within this, joblib's Parallel runs on a cluster's workers, or else on `jobs` cores."""
    if scheduler and jobs != 1:
        raise FlycircuitError("jobs has no effect with a scheduler, whose workers are the jobs")
    return _cluster(scheduler) if scheduler else _cores(jobs)


@contextmanager
def one_point() -> Iterator[list[warnings.WarningMessage]]:
    """Run on one thread, so that sums come out the same anywhere, and gather the warnings."""
    with _ONE_AT_A_TIME, threadpool_limits(1), warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", FlycircuitWarning)
        yield caught


@contextmanager
def _cores(jobs: int) -> Iterator[None]:
    # After Ctrl+C, joblib's own helper process may warn of a lock that it then cleans up.
    os.environ.setdefault("PYTHONWARNINGS", "ignore:resource_tracker:UserWarning")
    try:
        with parallel_config("loky", n_jobs=jobs, initializer=_serve, initargs=(os.getpid(),)):
            yield
    except BrokenExecutor as error:
        raise FlycircuitError(
            "a worker was killed, perhaps for lack of memory; run it again to finish it"
        ) from error


def _serve(parent: int) -> None:
    """Have a worker leave Ctrl+C to its parent, and end when that does, even by kill -9."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()


@contextmanager
def _cluster(address: str) -> Iterator[None]:
    try:
        from distributed import Client, KilledWorker
    except ImportError as error:
        raise FlycircuitError('a scheduler needs Dask: pip install "flycircuit[dask]"') from error
    # Dask logs each mishap that it recovers from, and these loggers have levels of their own.
    for logger in ("distributed", "distributed.client", "distributed.gc", "tornado.application"):
        logging.getLogger(logger).setLevel(logging.CRITICAL)
    try:
        client = Client(address, timeout=10)
    except (OSError, ValueError) as error:
        raise FlycircuitError(f"no Dask scheduler answers at {address}") from error
    try:
        with client, warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")  # workers share no folder
            client.wait_for_workers(1)  # on SLURM, they may still be in the queue
            with parallel_config("dask", n_jobs=-1):
                yield
    except (KilledWorker, CancelledError) as error:
        raise FlycircuitError(
            "the cluster stopped, or a point kept killing its workers; run it again to finish it"
        ) from error
