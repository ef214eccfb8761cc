"""What an expert would write on the CSR products of SciPy, MKL or PyTorch, in float32.

The matrix is normalised and transposed ahead, and the setting is a step count with no test to stop.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np
from scipy.sparse import csr_array

from experiments.benchmark import mkl
from experiments.benchmark.case import TOP, VERIFIED_USERS, Case, Runner
from experiments.reference import normalized


class Backend(NamedTuple):
    matrix: Callable[[csr_array], Any]
    array: Callable[[Any], Any]
    dot: Callable[[Any, Any], Any]  # of each column
    add_scaled: Callable[[Any, Any, Any], Any]  # x += scale * y
    finish: Callable[[], Any]
    zeros: Callable[[tuple[int, int]], Any]
    top: Callable[[Any], Any]  # the sorted scores and indices of each column's best, on the host
    block: int  # users at a time


def scipy_backend() -> Backend:
    def matrix(W: csr_array) -> csr_array:
        parts = W.data.astype(np.float32), W.indices.astype(np.int32), W.indptr.astype(np.int32)
        return csr_array(parts, shape=W.shape)

    def dot(a: Any, b: Any) -> Any:
        return a @ b if a.ndim == 1 else np.einsum("ij,ij->j", a, b)

    def top(scores: Any) -> Any:
        by_user, k = np.ascontiguousarray(scores.T), min(TOP, len(scores))
        indices = np.argpartition(by_user, -k)[:, -k:]
        values = np.take_along_axis(by_user, indices, 1)
        order = np.argsort(-values)
        return [np.take_along_axis(x, order, 1) for x in (values, indices)]

    return Backend(
        matrix,
        np.asarray,
        dot,
        lambda x, k, y: np.add(x, k * y, out=x),
        lambda: None,
        lambda shape: np.zeros(shape, np.float32),
        top,
        block=64,
    )


def mkl_backend() -> Backend:
    scipy = scipy_backend()
    return scipy._replace(matrix=lambda W: mkl.Matrix(scipy.matrix(W)))


def torch_backend() -> Backend:
    import torch

    on_gpu = jax.default_backend() == "gpu"
    device = "cuda" if on_gpu else "cpu"

    def matrix(W: csr_array) -> Any:
        W = scipy_backend().matrix(W)
        return torch.sparse_csr_tensor(W.indptr, W.indices, W.data, W.shape, device=device)

    def dot(a: Any, b: Any) -> Any:
        return a @ b if a.ndim == 1 else (a * b).sum(0)

    return Backend(
        matrix,
        lambda x: torch.as_tensor(x, device=device),
        dot,
        lambda x, k, y: x.addcmul_(k, y),
        torch.cuda.synchronize if on_gpu else lambda: None,
        lambda shape: torch.zeros(shape, device=device),
        lambda scores: [x.cpu().numpy() for x in scores.T.contiguous().topk(TOP)],
        block=1024,
    )


def _conjugate_gradients(backend: Backend, multiply: Any, residual: Any, steps: int) -> Any:
    """It overwrites `residual`."""
    x, direction, energy = 0 * residual, 1 * residual, backend.dot(residual, residual)
    for step in range(steps):
        image = multiply(direction)
        length = energy / (backend.dot(direction, image) + 1e-37)
        backend.add_scaled(x, length, direction)
        if step + 1 < steps:
            backend.add_scaled(residual, -length, image)
            previous, energy = energy, backend.dot(residual, residual)
            direction *= energy / (previous + 1e-37)
            direction += residual
    return x


def _plus(image: Any, source: Any) -> Any:
    if source is not None:
        image += source
    return image


def _coupled_parts(case: Case, backend: Backend) -> tuple[csr_array, list[Any]]:
    sources = [None if x is None else backend.array((1 - case.alpha) * x) for x in case.priors]
    return case.alpha * normalized(case.W, "symmetric"), sources


def coupled_cg(backend: Backend, case: Case) -> Runner:
    """Conjugate gradients on the smaller side, with the other eliminated."""
    S, sources = _coupled_parts(case, backend)
    order = -1 if S.shape[0] > S.shape[1] else 1
    S, (own, other) = (S if order == 1 else S.T), sources[::order]
    negated, back = backend.matrix(csr_array(-S)), backend.matrix(csr_array(S.T))

    def run(steps: int) -> Any:
        rhs = 1 * own if other is None else _plus(-(negated @ other), own)
        x = _conjugate_gradients(backend, lambda p: _plus(negated @ (back @ p), p), rhs, steps)
        result = (x, _plus(back @ x, other))[::order]
        backend.finish()
        return result

    return Runner(run)


def coupled_power(backend: Backend, case: Case) -> Runner:
    """Power iteration that updates each side from the other's newest scores."""
    S, (row_source, col_source) = _coupled_parts(case, backend)
    to_rows, to_cols = backend.matrix(S), backend.matrix(csr_array(S.T))
    start = backend.array(case.priors[0]) if case.batch is None else row_source

    def run(steps: int) -> Any:
        rows = start
        for _ in range(steps):
            cols = _plus(to_cols @ rows, col_source)
            rows = _plus(to_rows @ cols, row_source)
        backend.finish()
        return rows, cols

    return Runner(run)


def propagate(backend: Backend, case: Case) -> Runner:
    """Conjugate gradients on a symmetric graph, and plain iteration on a directed one."""
    symmetric = not (case.W != case.W.T).nnz
    S, (source, _) = _coupled_parts(case, backend)
    step = backend.matrix(-S if symmetric else S)

    def run(steps: int) -> Any:
        x = source
        if symmetric:
            x = _conjugate_gradients(backend, lambda p: _plus(step @ p, p), 1 * source, steps)
        for _ in range(0 if symmetric else steps):
            x = _plus(step @ x, source)
        backend.finish()
        return [x]

    return Runner(run)


def top_k(backend: Backend, case: Case) -> Runner:
    """Conjugate gradients on the items, for a block of users at a time."""
    S, histories = case.alpha * normalized(case.W, "symmetric"), case.histories
    negated, back = backend.matrix(csr_array(-S.T)), backend.matrix(S)

    def rank(block: Any, steps: int) -> Any:
        seen = tuple(backend.array(x.astype(np.int64)) for x in block.coords[::-1])
        rhs = backend.zeros(block.shape[::-1])
        rhs[seen] = backend.array((1 - case.alpha) * block.data)
        scores = _conjugate_gradients(backend, lambda p: _plus(negated @ (back @ p), p), rhs, steps)
        scores[seen] = 0
        return backend.top(scores)

    def run(steps: int) -> Any:
        starts = range(0, histories.shape[0], backend.block)
        blocks = [rank(histories[i : i + backend.block].tocoo(), steps) for i in starts]
        return [np.concatenate(parts) for parts in zip(*blocks, strict=True)]

    return Runner(run, lambda result: [result[0][:VERIFIED_USERS].T])
