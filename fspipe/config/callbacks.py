"""The callbacks under ``hydra.callbacks``. Hydra keeps its own dispatcher private."""

import warnings
from functools import partialmethod
from typing import Any

from hydra.utils import instantiate
from omegaconf import DictConfig


class Callbacks:
    """As Hydra documents: the end is announced in reverse order, and a callback's error is a warning."""

    def __init__(self, config: DictConfig) -> None:
        self.callbacks = [instantiate(node) for node in (config.hydra.callbacks or {}).values()]

    def notify(self, event: str, **arguments: Any) -> None:
        for callback in reversed(self.callbacks) if event.endswith("_end") else self.callbacks:
            try:
                getattr(callback, event)(**arguments)
            except Exception as error:
                warnings.warn(f"Callback {type(callback).__name__}.{event} raised {error!r}", stacklevel=1)

    on_job_start = partialmethod(notify, "on_job_start")
    on_job_end = partialmethod(notify, "on_job_end")
