"""What every experiment's command has."""

import argparse
from pathlib import Path

from matplotlib.figure import Figure


def experiment_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--quick", action="store_true", help="a small run, to see that it works")
    parser.add_argument("--output", type=Path, default=Path("results"), help="a folder")
    return parser


def in_folder(folder: Path, name: str) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    return folder / name


def new_figure(panels: int, width: float = 4.4) -> Figure:
    figure = Figure(figsize=(width * panels, 3.6), dpi=110, layout="constrained")
    figure.subplots(1, panels)
    return figure
