"""The CPU's kernels: their binding to XLA, their cache, and their use from threads and pools."""

import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.sparse
from jax.experimental.sparse import BCOO
from numpy.testing import assert_allclose

import jaxrank as jr
from experiments import reference
from jaxrank.products.cpu import calls, xla
from jaxrank.products.indexing import has_kernel
from tests import dense
from tests.graphs import random_graph

pytestmark = pytest.mark.skipif(not has_kernel(), reason="the kernels are for a CPU")

HEADER = Path(jax.ffi.include_dir(), "xla", "ffi", "api", "c_api.h")


def offsets_in_header(name):
    """The offset of each member of a structure, by C's rules, and its size."""
    text = re.sub(r"//.*", "", HEADER.read_text())
    text = re.sub(r"_XLA_FFI_API_STRUCT_FIELD\(XLA_FFI_(\w+)\)", r"void* \1", text)

    def layout(name):
        members = []
        for member in re.search(rf"struct {name} \{{(.*?)\}}", text, re.DOTALL)[1].split(";")[:-1]:
            *kind, member_name = member.replace("*", "* ").split()
            if kind[-1].endswith("*") or kind[-1] in ("size_t", "int64_t"):
                members.append((member_name, "i8"))
            else:
                is_struct = f"struct {kind[-1]} {{" in text
                members.append((member_name, layout(kind[-1]) if is_struct else "i4"))
        return np.dtype(members, align=True)

    return offsets(layout(f"XLA_FFI_{name}"))


def offsets(struct):
    return {name: at for name, (_, at) in struct.fields.items()}


def test_the_structures_are_those_of_this_jax():
    cure = "JAX's C interface has changed, so jaxrank/products/cpu/xla.py must follow it"
    major, minor = re.findall(r"#define XLA_FFI_API_M\w+ (\d+)", HEADER.read_text())
    assert int(major) == xla.API_VERSION[0], cure
    assert int(minor) >= xla.API_VERSION[1], cure
    for name, ours in {
        "Buffer": xla.BUFFER,
        "CallFrame": xla.CALL_FRAME,
        "Metadata": xla.METADATA,
        "Api_Version": xla.METADATA["api_version"],
        "Api": xla.API,
        "ThreadPool_Schedule_Args": xla.SCHEDULE,
        "ThreadPool_NumThreads_Args": xla.NUM_THREADS,
        "Error_Destroy_Args": xla.ERROR_DESTROY,
    }.items():
        used = {member: at for member, at in offsets(ours).items() if "functions" not in member}
        assert used.items() <= offsets_in_header(name).items(), f"{name}: {cure}"
    for name in ("Args", "Rets"):
        ours = offsets(xla.CALL_FRAME[name.lower()])
        assert list(ours.values()) == list(offsets_in_header(name).values()), f"{name}: {cure}"
    assert f"XLA_FFI_DataType_F64 = {xla.FLOAT64}," in HEADER.read_text(), cure
    assert offsets(xla.EXTENSION)["metadata"] == offsets_in_header("Metadata_Extension")["metadata"]


def test_only_a_program_for_this_process_has_a_kernel():
    W = BCOO.fromdense(random_graph(np.random.default_rng(0), (5, 5)))
    product = jax.jit(lambda W: jr.prepare(W) @ np.ones(5, "f4"))
    assert "jaxrank_step" in product.lower(W).as_text()
    for platform in ("cuda", "tpu"):
        assert "custom_call" not in product.trace(W).lower(lowering_platforms=(platform,)).as_text()
    assert "@jaxrank" not in jax.export.export(product)(W).mlir_module()


def test_entries_outside_the_shape_never_reach_a_kernel():
    indices = np.array([[0, 1], [-1, 0], [0, -7], [2**31 - 1, 1], [1, 2**31 - 1]], np.int32)
    rank = jax.jit(lambda indices: jr.pagerank(BCOO((np.ones(5, "f4"), indices), shape=(2, 2))))
    assert rank(indices).status == jr.Status.BAD_INPUT


def test_a_stack_that_was_padded_filled_or_cast_as_a_pytree():
    graphs = jr.stack([np.ones((5, 5)), np.eye(7)]).graphs

    def degrees(change):
        return jax.vmap(lambda graph: graph @ np.ones(8, "f4"))(jax.tree.map(change, graphs))

    assert np.isnan(degrees(lambda x: jnp.take(x, jnp.arange(3), axis=0))[2]).all()
    assert np.isnan(degrees(lambda x: 1000 * x)).all()
    padded = degrees(lambda x: jnp.concatenate([x, 0 * x[:1]]))
    assert padded.sum(axis=1).tolist() == [25, 7, 0]
    with pytest.raises(TypeError, match="must stay 32-bit integers"):
        degrees(lambda x: x.astype("f4"))


def test_a_long_row_that_overflows_is_infinite():
    x = np.full((100, 2), [3e37, 1], "f4")
    assert (jr.prepare(np.ones((1, 100))) @ x).tolist() == [[np.inf, 100]]


def test_eight_threads_get_the_same_bits_from_a_graph_of_many_parts():
    rng = np.random.default_rng(1)
    W = scipy.sparse.random_array((5000, 4000), density=0.02, rng=rng, dtype="f4").tocsr()
    graph, priors = jr.prepare(W), [rng.random((size, 8), "f4") for size in W.shape]
    with ThreadPoolExecutor(8) as threads:
        solutions = list(threads.map(lambda _: jr.birank(graph, *priors), range(32)))
    expected = np.concatenate(reference.coupled(W, *priors, 0.85, "symmetric"))
    dense.assert_certified(solutions[0], expected, 1e-5)
    assert len({dense.scores(solution).tobytes() for solution in solutions}) == 1


PRODUCT = """
import multiprocessing, sys, jaxrank as jr

def product(_):
    return (jr.prepare([[1, 2], [0, 3]]) @ [1, 10]).tolist(), "numba" in sys.modules

if __name__ == "__main__" and sys.argv[1:]:
    with multiprocessing.get_context("spawn").Pool(2) as pool:
        print({str(found) for found, _ in pool.map(product, range(4))})
elif __name__ == "__main__":
    print(*product(0))
"""


@pytest.mark.slow
def test_the_cache_is_shared_and_mended_and_may_be_unwritable(tmp_path):
    (program := tmp_path / "program.py").write_text(PRODUCT)

    def run(cache, *arguments):
        settings = os.environ | {"XDG_CACHE_HOME": str(cache)}
        command = [sys.executable, program, *arguments]
        done = subprocess.run(command, env=settings, capture_output=True, text=True, check=True)
        return done.stdout.strip()

    compiled, loaded = "[21.0, 30.0] True", "[21.0, 30.0] False"
    assert run(tmp_path, "pool") == "{'[21.0, 30.0]'}"
    assert run(tmp_path) == loaded
    cut, flipped, swapped, other = sorted((tmp_path / "jaxrank" / "kernels").iterdir())
    cut.write_bytes(cut.read_bytes()[:-100])
    flipped.write_bytes(flipped.read_bytes().replace(b"\0\0", b"\0\1"))
    swapped.write_bytes(other.read_bytes())
    assert (run(tmp_path), run(tmp_path)) == (compiled, loaded)
    # No folder can be made inside a file, even by an administrator.
    assert run(program) == compiled


@pytest.mark.slow(but=["cuda"])
@pytest.mark.parametrize("platform", ["cuda", "cpu"])
def test_a_solve_and_its_gradient_without_the_kernel(platform):
    """An exported program has the portable product, whichever platform it was prepared for."""
    W, prior = random_graph(np.random.default_rng(2), (9, 7), 1).astype("f4"), np.arange(9.0)
    graph = jr.prepare(W, platform=platform)

    def ours(alpha):
        return jr.birank(graph, prior, alpha=alpha).cols.sum()

    def theirs(alpha):
        return dense.solve(W, prior, np.zeros(7), alpha, alpha, "symmetric")[9:].sum()

    both = jax.jit(jax.value_and_grad(ours))
    found = jax.export.export(both)(0.8).call(0.8)
    assert_allclose(found, [theirs(0.8), (theirs(0.800001) - theirs(0.799999)) / 2e-6], rtol=1e-4)


@pytest.mark.slow
def test_a_host_without_kernels_solves_as_an_accelerator_would(monkeypatch):
    """It sorts in JAX, gives every graph its levels, and takes several steps between tests."""
    monkeypatch.setattr(calls, "os", SimpleNamespace(name="nt"))
    monkeypatch.setattr(jax.lax, "platform_dependent", lambda *x, default, **_: default(*x))
    rng = np.random.default_rng(3)
    W = scipy.sparse.random_array((1100, 700), density=0.05, rng=rng, dtype="f4").tocsr()
    priors = [rng.random((size, 2), "f4") for size in W.shape]
    found = [jr.birank(W, *priors), jax.jit(jr.birank)(BCOO.from_scipy_sparse(W), *priors)]
    found.append(jr.birank(jr.prepare(W, jax.make_mesh((4,), ("devices",))), *priors))
    monkeypatch.undo()
    for solution in found:
        expected = np.concatenate(reference.coupled(W, *priors, 0.85, "symmetric"))
        dense.assert_certified(solution, expected, 1e-5)
