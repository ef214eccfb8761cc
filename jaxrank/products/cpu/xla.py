"""The binding to XLA: it answers a call from a compiled program, and shares out a kernel's parts.

A kernel is a C function `(buffers, part)`. `buffers` holds the addresses of its operands and then
of its results, and the first number of the first operand is how many parts there are. Threads
claim parts as they become free. Each part writes its own results, so timing cannot change them.
A part returns 1 if it has left sums to add up, and otherwise 0. If any has, then once all are done
the kernel is called again with a part of −1.

The structures are those of `xla/ffi/api/c_api.h` in jaxlib, as far as they are used.
"""

import mmap
from collections.abc import Callable

import numpy as np
from numba.core import types
from numba.extending import register_jitable

from jaxrank.products.cpu.machine import array_at, call, fetch_add, struct_at

API_VERSION = 0, 3
METADATA_EXTENSION = 1
FLOAT64 = 12
HUGE_PAGE = 2**21
HUGE_PAGE_ADVICE = getattr(mmap, "MADV_HUGEPAGE", 0)  # Only Linux has it.
# The caller looks this many times for the last parts to end, about as long as a part takes,
# before it naps. To give up a busy core any sooner would cost it milliseconds in every call.
PATIENCE, NAP_MICROSECONDS = 30_000, 20
WORD, ENUM = np.int64, np.int32  # A word is a pointer or a size.


def _struct(**fields: type | np.dtype) -> np.dtype:
    return np.dtype(list(fields.items()), align=True)


_HEAD = {"struct_size": WORD, "extension_start": WORD}
_VERSION = _struct(**_HEAD, major_version=ENUM, minor_version=ENUM)
_LIST = _struct(**_HEAD, count=WORD, types=WORD, items=WORD)
BUFFER = _struct(**_HEAD, dtype=ENUM, data=WORD, rank=WORD, dims=WORD)
CALL_FRAME = _struct(**_HEAD, api=WORD, ctx=WORD, stage=ENUM, args=_LIST, rets=_LIST)
EXTENSION = _struct(struct_size=WORD, type=ENUM, next=WORD, metadata=WORD)
METADATA = _struct(struct_size=WORD, api_version=_VERSION)
SCHEDULE = _struct(**_HEAD, ctx=WORD, task=WORD, data=WORD)
NUM_THREADS = _struct(**_HEAD, ctx=WORD, num_threads=WORD)
ERROR_DESTROY = _struct(**_HEAD, error=WORD)
# The earlier and later functions are entries of XLA's table that are not used here.
API = _struct(
    **_HEAD,
    api_version=_VERSION,
    internal_api=WORD,
    earlier_functions=np.dtype((WORD, 2)),
    Error_Destroy=WORD,
    later_functions=np.dtype((WORD, 8)),
    ThreadPool_Schedule=WORD,
    ThreadPool_NumThreads=WORD,
)

# A helper may start after the call has returned, so the job is on the heap, and its last user frees
# it. The addresses of the buffers follow it.
_JOB = _struct(
    claimed=WORD,
    finished=WORD,
    with_sums=WORD,
    users=WORD,
    parts=WORD,
    kernel=WORD,
    threads=WORD,
    schedule=SCHEDULE,
    num_threads=NUM_THREADS,
    error_destroy=ERROR_DESTROY,
)
_AT = {name: field[1] for name, field in (_JOB.fields or {}).items()}
_CLAIMED, _FINISHED, _USERS = _AT["claimed"], _AT["finished"], _AT["users"]
_WITH_SUMS, _THREADS, _NUM_THREADS = _AT["with_sums"], _AT["threads"], _AT["num_threads"]
_SCHEDULE, _ERROR_DESTROY = _AT["schedule"], _AT["error_destroy"]
_BUFFERS, _SIZES = _JOB.itemsize, tuple(x.itemsize for x in (SCHEDULE, NUM_THREADS, ERROR_DESTROY))

_calloc = types.ExternalFunction("calloc", types.int64(types.int64, types.int64))
_free = types.ExternalFunction("free", types.void(types.int64))
_madvise = types.ExternalFunction("madvise", types.int32(types.int64, types.int64, types.int32))
_usleep = types.ExternalFunction("usleep", types.int32(types.int32))


def helper() -> Callable[[int], int]:
    """What a thread of XLA's pool runs."""

    def help_with(job: int) -> int:
        _work(job)
        _leave(job)
        return 0

    return help_with


def handler() -> Callable[[int, int, int], int]:
    """What XLA calls, once the addresses of a kernel and of the helper are bound to it."""

    def handle(call_frame: int, kernel: int, helper: int) -> int:
        frame = struct_at(call_frame, CALL_FRAME)
        if frame.extension_start:
            extension = struct_at(frame.extension_start, EXTENSION)
            if extension.type == METADATA_EXTENSION:
                version = struct_at(extension.metadata, METADATA).api_version
                version.major_version, version.minor_version = API_VERSION
                return 0

        if HUGE_PAGE_ADVICE:
            _ask_for_huge_pages(frame)
        job = _new_job(frame, kernel)
        parts = struct_at(job, _JOB).parts
        if parts > 1:
            _call_helpers(frame, job, helper)
        _work(job)
        # Only parts that have begun are waited for, so a busy pool cannot hold the call up.
        looks = 0
        while fetch_add(job + _FINISHED, 0) < parts:
            looks += 1
            if looks > PATIENCE:
                _usleep(np.int32(NAP_MICROSECONDS))
        if fetch_add(job + _WITH_SUMS, 0):
            call(kernel, (job + _BUFFERS, -1))
        _leave(job)
        return 0

    return handle


@register_jitable
def _ask_for_huge_pages(frame: np.record) -> None:
    """XLA takes fresh memory for each large solve, and to map it in small pages costs a third more.

    NumPy gives the same advice for its own arrays.
    """
    for i in range(frame.rets.count):
        result = struct_at(array_at(frame.rets.items, WORD)[i], BUFFER)
        size = 8 if result.dtype == FLOAT64 else 4
        for axis in range(result.rank):
            size *= array_at(result.dims, WORD)[axis]
        if size >= HUGE_PAGE:
            first = result.data // HUGE_PAGE * HUGE_PAGE
            end = (result.data + size + HUGE_PAGE - 1) // HUGE_PAGE * HUGE_PAGE
            _madvise(first, end - first, np.int32(HUGE_PAGE_ADVICE))


@register_jitable
def _new_job(frame: np.record, kernel: int) -> int:
    address = _calloc(1, _BUFFERS + 8 * (frame.args.count + frame.rets.count))
    job, buffers, filled = struct_at(address, _JOB), array_at(address + _BUFFERS, WORD), 0
    for listed in (frame.args, frame.rets):
        for i in range(listed.count):
            buffers[filled] = struct_at(array_at(listed.items, WORD)[i], BUFFER).data
            filled += 1
    job.users, job.kernel, job.parts = 1, kernel, array_at(buffers[0], np.int32)[0]
    return address


@register_jitable
def _call_helpers(frame: np.record, address: int, helper: int) -> None:
    """If XLA has no pool of threads to lend, the calling thread does every part."""
    api, job = struct_at(frame.api, API), struct_at(address, _JOB)
    schedule, query, destroy = job.schedule, job.num_threads, job.error_destroy
    schedule.struct_size, query.struct_size, destroy.struct_size = _SIZES
    query.ctx, query.num_threads = frame.ctx, address + _THREADS
    schedule.ctx, schedule.task, schedule.data = frame.ctx, helper, address
    destroy.error = call(api.ThreadPool_NumThreads, (address + _NUM_THREADS,))
    for _ in range(min(job.threads, job.parts) - 1):
        fetch_add(address + _USERS, 1)
        destroy.error = call(api.ThreadPool_Schedule, (address + _SCHEDULE,))
        if destroy.error:
            fetch_add(address + _USERS, -1)
            break
    if destroy.error:
        call(api.Error_Destroy, (address + _ERROR_DESTROY,))


@register_jitable
def _work(address: int) -> None:
    job = struct_at(address, _JOB)
    while True:
        part = fetch_add(address + _CLAIMED, 1)
        if part >= job.parts:
            return
        fetch_add(address + _WITH_SUMS, call(job.kernel, (address + _BUFFERS, part)))
        fetch_add(address + _FINISHED, 1)


@register_jitable
def _leave(job: int) -> None:
    if fetch_add(job + _USERS, -1) == 1:
        _free(job)
