"""The `jaxrank` command. Until its arguments are parsed, it imports nothing slow."""

import io
import os
import sys
from collections.abc import Sequence

from jaxrank.cli.parser import build_parser

INTERRUPTED = 130  # This is the usual status of a command that Ctrl-C ended.


def main_and_exit() -> None:
    """Python's own exit takes a third of a second to put JAX away, and waits for any solve."""
    status = 0
    try:
        main()
    except SystemExit as stop:
        if stop.code != INTERRUPTED:
            raise
        status = INTERRUPTED
    sys.stderr.flush()
    os._exit(status)


def main(argv: Sequence[str] | None = None) -> None:
    arguments = build_parser().parse_args(argv)
    from jaxrank.cli.startup import run
    from jaxrank.files.writing import printable

    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        run(arguments)
        sys.stdout.flush()
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)
    except BrokenPipeError:
        # The reader has all that it wants. Python would flush once more, and complain.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (
        ValueError,
        OSError,
        ImportError,
        RuntimeError,
        FloatingPointError,
        MemoryError,
    ) as error:
        message = str(error) or "there is not enough memory"
        if isinstance(error, OSError) and error.strerror:
            message = ": ".join(map(str, filter(None, [error.filename, error.strerror])))
        sys.exit(f"jaxrank: {printable(message)}")
