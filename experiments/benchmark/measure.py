"""Give each contender its loosest setting that passes, then time them in turn."""

import ctypes
import re
import time
from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from statistics import median
from typing import Any

import jax
import numpy as np

from experiments.benchmark.case import Case, Contender, Job, Runner
from experiments.reference import relative_error

TARGET_ERROR = 1e-5
PROCESS = Path("/proc/self")
BURST_SECONDS = 0.1  # A quick call is repeated for this long, which warms up its threads.
PAUSE_SECONDS = 0.25  # MKL's idle threads spin for 0.2 s, and would slow the next contender.


def measure(job: Job, case: Case, rounds: int) -> list[dict[str, Any]]:
    """One record for each contender. Times are in seconds, and memory in bytes."""
    expected = job.reference(case)
    records, calls = [], []
    for contender in job.contenders:
        if case.W.nnz > contender.max_edges:
            continue
        runner, setup = timed(partial(contender.setup, case))
        trial = contender.setup(replace(case, trial=True)) if job.long else runner
        setting, error = _calibrate(contender, partial(_error, job, case, expected, trial))
        call = partial(runner.run, setting)
        jax.clear_caches()
        first, memory = _profiled(call)
        if not job.long:
            memory = _profiled(call)[1]
        found = {
            "setting": setting,
            "error": error,
            "setup": setup,
            "first": first,
            "memory": memory,
        }
        records.append({"contender": contender.name, **found})
        calls.append(call)

    if job.long and jax.default_backend() == "cpu":
        return [{**record, "warm": record["first"]} for record in records]
    for call in calls:
        call()
    times = np.median([[burst(call) for call in calls] for _ in range(rounds)], axis=0)
    return [{**record, "warm": warm} for record, warm in zip(records, times, strict=True)]


def _error(job: Job, case: Case, expected: Sequence[Any], runner: Runner, setting: Any) -> float:
    arrays = runner.read(runner.run(setting))
    arrays = arrays if job.every_column else [case.sample(x) for x in arrays]
    found = [np.asarray(x.cpu() if hasattr(x, "cpu") else x) for x in arrays]
    if job.joint:
        found, expected = [np.concatenate(found)], [np.concatenate(expected)]
    return max(relative_error(x, y, job.norm) for x, y in zip(found, expected, strict=True))


def _calibrate(contender: Contender, error_at: Callable[[Any], float]) -> tuple[Any, float]:
    """If rounding keeps a peer from the target, it is held to twice its own least error."""
    settings = contender.settings
    error = cache(lambda index: float(np.nan_to_num(error_at(settings[index]), nan=np.inf)))
    tried = [0]
    while error(tried[-1]) > TARGET_ERROR and tried[-1] < len(settings) - 1:
        if len(tried) > 2 and error(tried[-2]) < 1e-3 and error(tried[-1]) > 0.9 * error(tried[-2]):
            break
        tried.append(min(2 * tried[-1] + 1, len(settings) - 1))
    least = min(map(error, tried))
    goal = TARGET_ERROR if least <= TARGET_ERROR else 2 * least
    passing = next(index for index in tried if error(index) <= goal)
    index = bisect_left(range(passing), True, passing // 2, key=lambda i: error(i) <= goal)
    return settings[index], error(index)


def timed(call: Callable[[], Any]) -> tuple[Any, float]:
    start = time.perf_counter()
    return call(), time.perf_counter() - start


def burst(call: Callable[[], Any], average: Callable[[list[float]], Any] = median) -> float:
    time.sleep(PAUSE_SECONDS)
    times = [timed(call)[1]]
    while sum(times) < BURST_SECONDS:
        times.append(timed(call)[1])
    return average(times)


def _profiled(call: Callable[[], Any]) -> tuple[float, float]:
    """A call's time, and how far it raises resident memory, which is known on Linux CPUs alone."""
    if jax.default_backend() != "cpu":
        return timed(call)[1], np.nan
    before = reset_high_water()
    return timed(call)[1], high_water() - before


def high_water() -> float:
    """The most bytes that this process has held."""
    if not PROCESS.exists():
        return np.nan
    return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", (PROCESS / "status").read_text())[0])


def reset_high_water() -> float:
    if PROCESS.exists():
        ctypes.CDLL(None).malloc_trim(0)
        (PROCESS / "clear_refs").write_text("5")
    return high_water()
