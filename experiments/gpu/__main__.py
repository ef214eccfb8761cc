"""On a machine with a GPU and PyTorch: test the promises, and then time each job beside PyTorch."""

import os
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from experiments.benchmark.__main__ import main as benchmark
from experiments.command import experiment_parser

PROMISES = "certificate", "hubs", "products", "gradients", "low_rank", "top_k"
WORKERS = 8  # The tests spend their time compiling, so several share the GPU.
# The other peers of these jobs are slower than these, and take long to calibrate.
SKIPPED = "PyTorch power", "BCOO loop"


def main(argv: Sequence[str] | None = None) -> None:
    parser = experiment_parser(__doc__)
    parser.add_argument("--no-tests", action="store_true", help="only take the timings")
    options, failed = parser.parse_args(argv), 0
    if not options.no_tests:
        tests = [Path(__file__).parents[2] / "tests" / f"test_{name}.py" for name in PROMISES]
        workers = min(WORKERS, os.cpu_count() or 1)
        failed = subprocess.call(
            [sys.executable, "-m", "pytest", "--optimize", f"-n{workers}", *tests]
        )

    # A GPU may be hard to come by, so the timings are taken even if a test has failed.
    bipartite, square = ("tiny", "citeseer") if options.quick else ("yelp2018", "ppi")
    for folder, graph, alpha, jobs in [
        ("solves", bipartite, 0.85, ["solve", "batch64", "batch1024", "gradient", "top100"]),
        ("training", square, 0.9, ["training"]),
    ]:
        chosen = ["--graphs", graph, "--alpha", str(alpha), "--jobs", *jobs, "--skip", *SKIPPED]
        benchmark([*chosen, "--rounds", "3", "--output", str(options.output / folder)], "gpu")
    if failed:
        sys.exit("some tests failed; see above")


if __name__ == "__main__":
    main()
