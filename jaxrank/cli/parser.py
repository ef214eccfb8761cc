"""The command's arguments."""

import argparse
from collections.abc import Callable
from pathlib import Path

Add = Callable[..., argparse.Action]


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="jaxrank", description="Rank the nodes of a graph, with a bound on the error."
    )
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    commands = parser.add_subparsers(title="commands", dest="command", required=True)
    for name, summary, groups in [
        ("pagerank", "rank the nodes by PageRank", [_pagerank, _damping, _output]),
        ("birank", "rank both sides of a bipartite graph", [_birank, _damping, _coupling, _output]),
        ("top-k", "find the best nodes for every node or user", [_top_k, _damping, _coupling]),
        (
            "fit",
            "fit a recommender, or learn a ranking from known nodes",
            [_fit, _normalize, _output],
        ),
        ("check", "show what was read, and which alpha is safe", []),
    ]:
        command = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        command.add_argument(
            "files",
            nargs="+",
            metavar="FILE",
            type=Path,
            help="a list of edges, a matrix or GraphML and its like; - is standard input; "
            "several files are joined by label",
        )
        for group in groups:
            group(command.add_argument)
        if name != "fit":
            _joining(command.add_argument_group("several files").add_argument)
        _reading(command.add_argument_group("reading the file").add_argument)
        if name in ("pagerank", "birank", "fit"):
            _reading_seeds(command.add_argument_group("reading a file of seeds").add_argument)
    summary = "rank a small real network, take a gradient and learn alpha"
    commands.add_parser("demo", help=summary, description=summary)
    return parser


def _pagerank(add: Add) -> None:
    _seeds(add, "", "a node to start the walk from")


def _birank(add: Add) -> None:
    _seeds(add, "row-", "a seed among the sources, or users")
    _seeds(add, "col-", "a seed among the targets, or items")


def _seeds(add: Add, side: str, what: str) -> None:
    add(f"--{side}seed", action="append", metavar="LABEL[=WEIGHT]", help=f"{what}; repeatable")
    add(f"--{side}seeds", type=Path, metavar="FILE", help="a file of such seeds, one on each line")


def _top_k(add: Add) -> None:
    add("--k", type=_count, required=True, help="how many nodes to keep for each seed")
    add(
        "--output",
        type=Path,
        required=True,
        metavar="FOLDER",
        help="a folder for Parquet files; run again, the job resumes",
    )
    add("--model", type=Path, metavar="FILE", help="a model from jaxrank fit or jr.save")
    add("--include-known", action="store_true", help="rank the seed and its neighbours too")


def _fit(add: Add) -> None:
    add(
        "--seeds",
        type=Path,
        metavar="FILE",
        help="known nodes, one on each line; without them it fits a recommender, and --output "
        "names the model's file",
    )
    add(
        "--side",
        choices=["row", "col"],
        default="col",
        help="the side that the known nodes are on, in a bipartite graph (default: col)",
    )
    add("--significance", action="store_true", help="compare with random seeds of like degree")
    add("--draws", type=_count, default=1000, metavar="N", help="of such seeds (default: 1000)")


def _joining(add: Add) -> None:
    add("--mix", type=_numbers, metavar="W,W", help="the weight of each file (default: 1 each)")
    add(
        "--normalize-each",
        action="store_true",
        help="first divide each file's weights by the roots of its own degrees",
    )


def _damping(add: Add) -> None:
    add("--alpha", type=float, metavar="A", help="chance of continuing (default: 0.85)")
    add("--tol", type=float, help="the largest relative error (default: 1e-5)")


def _coupling(add: Add) -> None:
    add("--beta", type=float, metavar="B", help="the same for the columns (default: --alpha)")
    _normalize(add)


def _normalize(add: Add) -> None:
    choices = ["symmetric", "walk", "mean", "bgrm", "none"]
    add(
        "--normalize",
        choices=choices,
        help="how to normalise a bipartite graph (default: symmetric)",
    )


def _output(add: Add) -> None:
    add(
        "--top",
        type=_count,
        metavar="N",
        help="how many nodes of each side to show (default: all, or 20 on a terminal)",
    )
    add("--output", type=Path, metavar="F", help="a file of CSV, or of Parquet if named *.parquet")


def _reading(add: Add) -> None:
    yes_or_no = argparse.BooleanOptionalAction
    for name in ("source", "target"):
        add(f"--{name}", metavar="COLUMN", help=f"the {name}s, by name or by position from 1")
    add("--undirected", action="store_const", const=True, help="each edge goes both ways")
    add(
        "--directed",
        dest="undirected",
        action="store_const",
        const=False,
        help="each edge goes one way only",
    )
    add("--bipartite", action=yes_or_no, help="sources and targets are different things")
    add(
        "--merge",
        choices=["sum", "max", "min", "mean"],
        help="how to merge a-b with b-a where their weights differ",
    )
    add("--adjacency", action="store_true", help="each line is a node, then its neighbours")
    add("--matrix", action=yes_or_no, help="a table of numbers is a matrix")
    _table(add, "--", "utf-8")


def _reading_seeds(add: Add) -> None:
    add("--skip-unknown", action="store_true", help="go on without the seeds that are not nodes")
    add(
        "--seeds-column",
        metavar="COLUMN",
        help="the column of labels, by name or by position from 1",
    )
    _table(add, "--seeds-", None)


def _table(add: Add, prefix: str, encoding: str | None) -> None:
    """The options that a file of edges and a file of seeds both have."""
    yes_or_no = argparse.BooleanOptionalAction
    add(f"{prefix}weight", metavar="COLUMN", help="the weights, by name or by position from 1")
    add(f"{prefix}unweighted", action="store_true", help="ignore weights and repeats")
    add(f"{prefix}skip-bad-rows", action="store_true", help="leave out rows that would be refused")
    add(f"{prefix}header", action=yes_or_no, help="the first row names the columns")
    add(f"{prefix}comments", action=yes_or_no, help="rows that start with # or %% are comments")
    add(
        f"{prefix}skip-lines",
        type=int,
        default=0,
        metavar="N",
        help="how many lines to pass over at the top",
    )
    add(f"{prefix}delimiter", type=_delimiter, metavar="D", help="one character, ::, tab or space")
    add(
        f"{prefix}decimal",
        choices=[".", ","],
        metavar="MARK",
        help="the decimal mark: a point or a comma",
    )
    add(
        f"{prefix}encoding",
        default=encoding,
        metavar="NAME",
        help=f"default: {encoding or 'that of --encoding'}",
    )


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"must be a whole number of at least 1, not {text!r}")
    return int(text)


def _numbers(text: str) -> list[float]:
    try:
        return [float(part) for part in text.split(",")]
    except ValueError:
        raise argparse.ArgumentTypeError(f"must be numbers with commas, not {text!r}") from None


def _delimiter(text: str) -> str:
    return {"tab": "\t", r"\t": "\t", "space": " "}.get(text, text)


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        from importlib.metadata import version

        print(f"jaxrank {version('jaxrank')}")
        parser.exit()
