"""A progress bar, on a terminal alone."""

import threading

from tqdm import tqdm


class Progress(tqdm):
    """It starts no thread and no process."""

    monitor_interval = 0

    def __init__(self, total: int, unit: str, done: int = 0) -> None:
        super().__init__(total=total, unit=f" {unit}", initial=done, miniters=1, disable=None)


# tqdm's own lock is a semaphore, which Python reports as leaked when the command exits quickly.
Progress.set_lock(threading.RLock())
