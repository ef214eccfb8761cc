"""Compile each job for an H100, on a machine with no GPU, and count what it would do.

It needs the `cuda-compiler` extra, and NVIDIA's `ptxas` on the PATH.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import jax
import numpy as np
import pandas as pd
from jax.experimental import topologies

import jaxrank as jr
from experiments.benchmark.case import Case
from experiments.command import experiment_parser, in_folder
from experiments.datasets import GRAPHS, communities, load_graph
from experiments.gpu.accounting import OPENING, Program
from jaxrank.loops.chebyshev import trips_needed
from jaxrank.loops.goal import Goal
from jaxrank.products.waits import BARE_STEPS_PER_WAIT, SMALL_WORK

ALPHA = 0.85
# These are NVIDIA's figures for the H100 SXM, in the form of XLA's `GpuTargetConfigProto`.
H100 = {
    "core_count": 132,
    "fpus_per_core": 128,
    "clock_rate_ghz": 1.98,
    "threads_per_warp": 32,
    "threads_per_block_limit": 1024,
    "threads_per_core_limit": 2048,
    "registers_per_block_limit": 2**16,
    "registers_per_core_limit": 2**16,
    "shared_memory_per_block": 48 * 2**10,
    "shared_memory_per_block_optin": 227 * 2**10,
    "shared_memory_per_core": 228 * 2**10,
    "l2_cache_size": 50 * 2**20,
    "memory_bandwidth": 3_352_320_000_000,
    "device_memory_size": 84_942_979_072,
    **{f"block_dim_limit_{x}": n for x, n in zip("xyz", [2**31 - 1, 65535, 65535], strict=True)},
    **{f"thread_dim_limit_{x}": n for x, n in zip("xyz", [1024, 1024, 64], strict=True)},
    **{f"{x}_version": '"13.0.0"' for x in ("driver", "runtime", "compile_time_toolkit")},
    "dnn_version": '"9.10.0"',
    "cuda_compute_capability": "{ major: 9 }",
}

Job = tuple[str, Callable[..., Any], tuple[Any, ...], int]  # It ends with a solve's steps.


def solve(graph: jr.Graph, alpha: Any, rows: Any, cols: Any = None) -> jr.Solution:
    return jr.birank(graph, rows, cols, alpha)


def gradient(graph: jr.Graph, alpha: Any, *priors: Any) -> Any:
    def loss(alpha: Any, priors: Any) -> Any:
        return (solve(graph, alpha, *priors).rows ** 2).sum()

    return jax.value_and_grad(loss, (0, 1))(alpha, priors)


def jobs(name: str, batches: Sequence[int], copies: int) -> Iterator[Job]:
    """The steps are counted by solving the same problem on this machine."""
    W = load_graph(name)
    graph = jr.prepare(W, platform="cuda")

    def job(name: str, function: Callable[..., Any], batch: int | None) -> Job:
        arguments = np.float32(ALPHA), *Case(W, ALPHA, batch).priors
        return name, function, (graph, *arguments), int(solve(graph, *arguments).iterations.max())

    yield job("solve", solve, None)
    yield job("gradient", gradient, None)
    yield from (job(f"batch{batch}", solve, batch) for batch in batches)
    graph = graph.with_low_rank()
    yield job(f"batch{batches[-1]}, low rank", solve, batches[-1])
    if copies:
        W = communities(12_500_000)
        prior = jax.ShapeDtypeStruct((copies * W.shape[0],), np.float32)
        steps, graph = (
            int(jr.birank(W).iterations),
            _repeated(jr.prepare(W, platform="cuda"), copies),
        )
        yield f"gradient, {graph.nnz:.2e} edges", gradient, (graph, np.float32(ALPHA), prior), steps


def _repeated(graph: Any, copies: int) -> jr.Graph:
    """The shapes of a graph that is many copies of this one, which need not fit on this machine."""

    def longer(x: Any) -> jax.ShapeDtypeStruct:
        return jax.ShapeDtypeStruct((copies * len(x), *x.shape[1:]) if x.ndim else (), x.dtype)

    shape = tuple(copies * size for size in graph.shape)
    matrix = replace(jax.tree.map(longer, graph._matrix), shape=shape)
    return replace(graph, _matrix=matrix, shape=shape, nnz=copies * graph.nnz)


def _opening(graph: jr.Graph, alpha: Any, rows: Any, *_: Any) -> tuple[int, int]:
    """The steps in each pass of a Chebyshev start's loop, and the number of its passes."""
    stride = BARE_STEPS_PER_WAIT if graph.nnz * math.prod(rows.shape[1:]) <= SMALL_WORK else 1
    return stride, math.ceil(int(trips_needed(alpha**2, Goal(None, None))) / stride)


def account(function: Callable[..., Any], arguments: Sequence[Any], steps: int) -> dict[str, float]:
    described = " ".join(f"{name}: {value}" for name, value in H100.items())
    target = (
        f'platform_name: "CUDA" gpu_device_info {{ {described} }} dnn_version_info {{ major: 9 }}'
    )
    device = topologies.get_topology_desc(
        "", "cuda", target_config=target, topology="1x1x1"
    ).devices[0]
    place = jax.sharding.make_single_device_sharding(device)
    shapes = jax.tree.map(
        lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=place), arguments
    )
    compiled: Any = jax.jit(function).lower(*shapes).compile()
    text, memory = compiled.as_text(), compiled.memory_analysis()
    stride, passes = _opening(*arguments) if OPENING in text else (0, 0)
    steps = max(steps, stride * passes)
    costs = Program(text, steps - stride * passes, passes).costs()
    held = memory.argument_size_in_bytes + memory.output_size_in_bytes + memory.temp_size_in_bytes
    return {
        "steps": steps,
        "kernels": costs["kernels"],
        "waits": costs["waits"],
        "moved GB": costs["bytes"] / 1e9,
        "gathered GB": costs["gathered"] / 1e9,
        "peak GB": held / 1e9,
    }


def main(argv: Sequence[str] | None = None) -> None:
    parser = experiment_parser(__doc__)
    parser.add_argument("--graph", choices=GRAPHS, default="yelp2018")
    options = parser.parse_args(argv)
    # JAX would otherwise look for a GPU to run on, since its plug-in is installed.
    jax.config.update("jax_platforms", "cpu")
    chosen = jobs("tiny", [300], 0) if options.quick else jobs(options.graph, [64, 1024], 100)
    table = pd.DataFrame([{"job": job[0], **account(*job[1:])} for job in chosen])
    table.to_csv(in_folder(options.output, "compiled.csv"), index=False)
    print(table.to_string(index=False, float_format="{:.3g}".format))


if __name__ == "__main__":
    main()
