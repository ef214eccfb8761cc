"""Intel MKL's threaded sparse products, which are the fastest that we know of on a CPU."""

import ctypes
import weakref
from functools import cache
from importlib import metadata

import numpy as np
from scipy.sparse import csr_array

# These constants are from mkl_spblas.h.
ZERO_BASED, NOT_TRANSPOSED, GENERAL, ROW_MAJOR = 0, 10, 20, 101
EXPECTED_CALLS = 10_000  # MKL spends longer on preparing a matrix if it is told of many calls.
ONE, ZERO = ctypes.c_float(1), ctypes.c_float(0)


class _Description(ctypes.Structure):
    _fields_ = tuple((name, ctypes.c_int) for name in ("type", "triangle", "diagonal"))


def is_installed() -> bool:
    return any(metadata.distributions(name="mkl"))


class Matrix:
    """A float32 matrix with 32-bit indices. MKL optimises it at its first product of each width."""

    def __init__(self, csr: csr_array) -> None:
        self.csr = csr
        self._handles: dict[tuple[int, ...], ctypes.c_void_p] = {}

    def __matmul__(self, x: np.ndarray) -> np.ndarray:
        x, batch = np.ascontiguousarray(x, np.float32), x.shape[1:]
        y = np.empty((self.csr.shape[0], *batch), np.float32)
        if batch not in self._handles:
            self._handles[batch] = self._optimised(batch)
        matrix = NOT_TRANSPOSED, ONE, self._handles[batch], _Description(GENERAL)
        if batch:
            _call("s_mm", *matrix, ROW_MAJOR, x.ctypes, *batch, *batch, ZERO, y.ctypes, *batch)
        else:
            _call("s_mv", *matrix, x.ctypes, ZERO, y.ctypes)
        return y

    def _optimised(self, batch: tuple[int, ...]) -> ctypes.c_void_p:
        csr, handle = self.csr, ctypes.c_void_p()
        arrays = [x.ctypes for x in (csr.indptr, csr.indptr[1:], csr.indices, csr.data)]
        _call("s_create_csr", ctypes.byref(handle), ZERO_BASED, *csr.shape, *arrays)
        weakref.finalize(self, _call, "destroy", handle)
        matrix = handle, NOT_TRANSPOSED, _Description(GENERAL)
        if batch:
            _call("set_mm_hint", *matrix, ROW_MAJOR, *batch, EXPECTED_CALLS)
        else:
            _call("set_mv_hint", *matrix, EXPECTED_CALLS)
        _call("optimize", handle)
        return handle


@cache
def _library() -> ctypes.CDLL:
    file = next(x for x in metadata.files("mkl") or () if x.name.startswith("libmkl_rt.so"))
    return ctypes.CDLL(str(file.locate()))


def _call(name: str, *arguments: object) -> None:
    if status := getattr(_library(), f"mkl_sparse_{name}")(*arguments):
        raise RuntimeError(f"mkl_sparse_{name} failed with status {status}")
