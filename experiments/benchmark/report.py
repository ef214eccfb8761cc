"""Tables and a plot of the measurements."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from experiments.benchmark.measure import TARGET_ERROR


def speedups(records: pd.DataFrame) -> pd.DataFrame:
    """Each peer's warm time over jaxrank's, by job and peer, with a column for each graph."""
    ours = records[records.contender == "jaxrank"][["job", "graph", "warm"]]
    peers = records[records.contender != "jaxrank"]
    pairs = peers.merge(ours, on=["job", "graph"], suffixes=("", "_ours"))
    pairs["ratio"] = pairs.warm / pairs.warm_ours
    table = pairs.pivot_table("ratio", ["job", "contender"], "graph", sort=False)
    return table.loc[records.job.unique(), records.graph.unique()]


def tables(records: pd.DataFrame) -> str:
    """Every measurement, and then the ratios, in Markdown."""
    details = [
        [
            row.job,
            row.graph,
            row.contender,
            "" if pd.isna(row.setting) else f"{row.setting:.4g}",
            f"{row.error:.1e}" + (" (over)" if row.error > TARGET_ERROR else ""),
            *(_number(1e3 * seconds) for seconds in (row.warm, row.first, row.setup)),
            _number(row.memory / 2**20),
        ]
        for row in records.itertuples()
    ]
    columns = ["setting", "error", "warm ms", "first call ms", "setup ms", "peak MiB"]
    ratios = speedups(records)
    summary = [
        [job, peer, *map(_number, row), f"**{_number(np.exp(np.log(row).mean()))}**"]
        for (job, peer), row in ratios.iterrows()
    ]
    return "\n\n".join(
        [
            _markdown(["job", "graph", "contender", *columns], details),
            "Times faster than each peer, warm:",
            _markdown(["job", "peer", *ratios.columns, "geometric mean"], summary),
        ]
    )


def plot(records: pd.DataFrame, title: str, path: Path) -> None:
    ratios = speedups(records)
    figure = Figure(figsize=(8.5, 1.6 + 0.36 * len(ratios)), layout="constrained")
    axes, lines = figure.subplots(), np.arange(len(ratios))
    means = np.exp(np.log(ratios).mean(axis=1))
    axes.barh(lines, means - 1, 0.7, left=1, color="0.85", label="geometric mean")
    for graph, marker in zip(ratios.columns, "osD^vP*X<>", strict=False):
        axes.scatter(ratios[graph], lines, s=26, marker=marker, label=graph, zorder=2)
    axes.axvline(1, color="black", linewidth=1)
    labels = [f"{job} vs {peer}: {mean:.1f}×" for (job, peer), mean in means.items()]
    axes.set_yticks(lines, labels)
    axes.set(xscale="log", xlabel="times faster than the peer, at equal verified error")
    axes.xaxis.set_major_formatter("{x:g}×")
    axes.xaxis.set_minor_formatter(lambda x, _: f"{x:g}×" if f"{x:e}"[0] in "25" else "")
    axes.invert_yaxis()
    figure.suptitle(title)
    figure.legend(loc="outside right center", frameon=False)
    figure.savefig(path, dpi=110)


def _number(x: float) -> str:
    return "" if np.isnan(x) else f"{x:,.0f}" if x >= 100 else f"{x:.1f}" if x >= 1 else f"{x:.2f}"


def _markdown(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [header, *rows]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)
