"""Libraries that only some features need."""

from importlib import import_module
from types import ModuleType


def need(module: str, purpose: str) -> ModuleType:
    """The module's top-level package, or an error that says how to get it."""
    package = module.partition(".")[0]
    try:
        import_module(module)
    except ImportError as error:
        raise ImportError(f"{purpose} needs {package}: pip install {package}") from error
    return import_module(package)
