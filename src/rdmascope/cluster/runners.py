"""Where tasks run: on this machine's cores, or on Dask. Both yield each task's number and outcome as it ends."""

import logging
import os
import pickle
import pkgutil
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, ProcessPoolExecutor, as_completed
from concurrent.futures.process import BrokenProcessPool
from contextlib import ExitStack
from typing import Any, NamedTuple

from rdmascope.errors import RdmascopeError
from rdmascope.runs.task import Outcome, Task, perform
from rdmascope.threads import limit_threads
from rdmascope.units import counted, printable

VERSION = "rdmascope:__version__"  # by name, as each worker is asked for its own
LOCAL = "local"
LOOPBACK = "127.0.0.1"
DIED = "the process that analysed it died, perhaps for lack of memory"

Finished = Iterator[tuple[int, Outcome]]


def _processes(tasks: Sequence[Task]) -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(cores, len(tasks))


def on_cores(tasks: Sequence[Task], threads: int | None = None) -> Finished:
    """The workers share `threads` among them. This process only waits for them."""
    if threads == 1:
        yield from enumerate(map(perform, tasks))
        return
    left = dict(enumerate(tasks))
    processes = min(_processes(tasks), threads or len(tasks))
    threads_each = threads and threads // processes
    while left:
        for number, outcome in _until_a_death(dict(left), processes, threads_each):
            del left[number]
            yield number, outcome
        # A death ends the whole pool. Those that may have been running get a process each, which finds the culprit.
        for number in list(left)[:processes]:
            task = left.pop(number)
            yield from list(_until_a_death({number: task}, 1, threads_each)) or [(number, task.failed(DIED))]


def _until_a_death(tasks: dict[int, Task], processes: int, threads_each: int | None) -> Finished:
    pool = ProcessPoolExecutor(processes, initializer=limit_threads, initargs=(threads_each,))
    try:
        numbers = {pool.submit(perform, task): number for number, task in tasks.items()}
        for future in as_completed(numbers):
            yield numbers[future], future.result()
    except BrokenProcessPool:
        return
    finally:
        pool.shutdown(cancel_futures=True)


def on_dask(tasks: Sequence[Task], address: str, warn: Callable[[str], None]) -> Finished:
    try:
        import distributed
    except ImportError:
        raise RdmascopeError("--cluster needs Dask: pip install 'rdmascope[cluster]'") from None
    dask: Any = distributed  # most of it has no annotations
    shown = printable(address)
    with ExitStack() as stack:
        try:
            client = stack.enter_context(dask.Client(_scheduler(dask, address, tasks, stack), set_as_default=False))
        except (OSError, ValueError, RuntimeError) as error:
            raise RdmascopeError(f"cannot reach a Dask scheduler at {shown!r}: {error}") from None
        if not client.nthreads():
            warn(f"the scheduler at {shown} has no workers yet; waiting for some")
        _check_workers(client)
        futures = client.map(pickle.loads, [pickle.dumps(_Sealed(task)) for task in tasks], pure=False)
        numbers = {future.key: number for number, future in enumerate(futures)}
        ending = dask.as_completed(futures, loop=client.loop)
        del futures  # so that a worker may forget each result once it is here
        for future in ending:
            number = numbers[future.key]
            try:
                yield number, future.result()
            except dask.KilledWorker:
                yield number, tasks[number].failed(DIED)
            except ImportError:  # on a worker that joined later
                yield number, tasks[number].failed(f"its Dask worker lacks rdmascope {pkgutil.resolve_name(VERSION)}")
            except (CancelledError, OSError):
                yield number, tasks[number].failed(f"the scheduler at {shown} went away or cancelled the task")


class _Sealed(NamedTuple):
    """Unpickling it performs the task. The scheduler passes on only bytes, and so needs no rdmascope."""

    task: Task

    def __reduce__(self) -> tuple[Callable[[Task], Outcome], tuple[Task]]:
        return perform, (self.task,)


def _check_workers(client: Any) -> None:
    versions = client.run(pkgutil.resolve_name, VERSION, on_error="return")
    own = pkgutil.resolve_name(VERSION)
    if unfit := sorted(worker for worker, version in versions.items() if version != own):
        raise RdmascopeError(
            f"{len(unfit):,} of {counted(len(versions), 'Dask worker')} cannot import rdmascope {own}, "
            f"first {printable(unfit[0])}; install it in the Python that runs them"
        )


def _scheduler(dask: Any, address: str, tasks: Sequence[Task], stack: ExitStack) -> Any:
    if address != LOCAL:
        return address
    cluster = dask.LocalCluster(
        n_workers=_processes(tasks),
        threads_per_worker=1,
        host=LOOPBACK,
        dashboard_address=f"{LOOPBACK}:0",
        scheduler_kwargs={"dashboard": False},
        silence_logs=logging.CRITICAL,
    )
    return stack.enter_context(cluster)
