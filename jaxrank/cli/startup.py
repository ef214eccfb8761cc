"""Read the file while JAX loads, and hand both to the command."""

from argparse import Namespace
from concurrent.futures import ThreadPoolExecutor
from dataclasses import fields, replace
from importlib import import_module

from jaxrank.files.options import Options
from jaxrank.files.reading import read_file
from jaxrank.files.sides import question
from jaxrank.files.writing import check_output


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
    if arguments.command in ("pagerank", "birank") and arguments.output:
        seeds = [given.get(f"{side}seeds") for side in ("", "row_", "col_")]
        check_output(arguments.output, arguments.file, *seeds)

    with ThreadPoolExecutor(1) as pool:
        commands = pool.submit(import_module, "jaxrank.cli.commands")
        network = read_file(arguments.file, options)
    if arguments.command in ("top-k", "fit") and not network.is_settled:
        raise ValueError(f"{arguments.file}: {question(options)}")
    commands.result().run(arguments, network)
