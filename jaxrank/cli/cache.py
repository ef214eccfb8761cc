"""Keeping compiled code from one run of the command to the next."""

import os
import warnings
from contextlib import suppress
from typing import Any

import jax

from jaxrank.base.caches import cache_folder


def keep_compiled_code() -> None:
    """Small graphs share a few programs, so the cache stays small and a second run is quick."""
    if "JAX_COMPILATION_CACHE_DIR" in os.environ:
        return
    folder, show = cache_folder("compiled"), warnings.showwarning
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError:
        return

    def mend_or_show(message: Any, *details: Any, **more: Any) -> None:
        if "persistent compilation cache" not in str(message):
            show(message, *details, **more)
            return
        # JAX never replaces an entry that it cannot read, and does not say which file that is.
        for entry in folder.glob("*"):
            with suppress(OSError):
                entry.unlink()

    warnings.showwarning = mend_or_show
    jax.config.update("jax_compilation_cache_dir", str(folder))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.1)
