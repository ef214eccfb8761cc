"""The `jaxrank` command."""

import argparse
from collections.abc import Sequence
from importlib.metadata import version

from jaxrank import demo


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        prog="jaxrank", description="Differentiable ranking on sparse graphs."
    )
    parser.add_argument("--version", action="version", version=f"jaxrank {version('jaxrank')}")
    commands = parser.add_subparsers(title="commands", dest="command", required=True)
    summary = "rank a small real network, take a gradient and learn alpha"
    commands.add_parser("demo", help=summary, description=summary).set_defaults(run=demo.main)
    parser.parse_args(argv).run()
