"""Where jaxrank keeps what it can make again."""

import os
from pathlib import Path


def cache_folder(name: str) -> Path:
    """The path of one cache, whose folder may not exist yet."""
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return Path(home, "jaxrank", name)
