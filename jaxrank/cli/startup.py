"""Read the files while JAX loads, and hand them to the command."""

from argparse import Namespace
from concurrent.futures import ThreadPoolExecutor
from dataclasses import fields, replace
from importlib import import_module
from pathlib import Path

from jaxrank.files.options import Options
from jaxrank.files.reading import read_file
from jaxrank.files.sides import question
from jaxrank.files.writing import check_model_output, check_output


def run(arguments: Namespace) -> None:
    if arguments.command == "demo":
        import_module("jaxrank.cli.cache").keep_compiled_code()
        import_module("jaxrank.cli.demo").main()
        return
    given = vars(arguments)
    options = Options(
        as_flags=True, **{x.name: given[x.name] for x in fields(Options) if x.name in given}
    )
    if arguments.command == "birank" and options.bipartite is None:
        options = replace(options, bipartite=True)
    paths = arguments.files
    if twice := [x for i, x in enumerate(paths) if x.resolve() in map(Path.resolve, paths[:i])]:
        raise ValueError(f"{twice[0]} is given twice; to weigh a file more, use --mix")
    if arguments.command in ("pagerank", "birank", "fit") and arguments.output:
        seeds = [given.get(f"{side}seeds") for side in ("", "row_", "col_")]
        is_model = arguments.command == "fit" and arguments.seeds is None
        (check_model_output if is_model else check_output)(arguments.output, *paths, *seeds)

    with ThreadPoolExecutor(1) as pool:
        commands = pool.submit(import_module, "jaxrank.cli.commands")
        networks = [read_file(path, options) for path in paths]
    for path, network in zip(paths, networks, strict=True):
        if arguments.command in ("top-k", "fit") and not network.is_settled:
            raise ValueError(f"{path}: {question(options)}")
    commands.result().run(arguments, networks)
