"""Feature selection with nested scores, stability and p-values.

Names load on first use, so that ``import fspipe`` pulls in neither Hydra, MLflow nor Matplotlib.
"""

from importlib import import_module
from typing import Any

_HOMES = {
    "Batch": "search.protocol",
    "Chain": "stages.chain",
    "Context": "core.context",
    "Cut": "stages.cut",
    "Ranking": "stages.ranking",
    "RankingStage": "stages.ranking",
    "Result": "evaluation.result",
    "SearchStage": "stages.wrappers.subset_search",
    "Selection": "stages.selection",
    "Stage": "stages.base",
    "Table": "data.table",
    "UserError": "runtime.errors",
    "evaluate": "evaluation.api",
    "load": "tracking.lookup",
    "make_chain": "config.presets",
    "make_stage": "stages.catalog",
    "register": "stages.catalog",
    "register_metric": "metrics.catalog",
    "register_model": "models.catalog",
    "run": "study.api",
}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"fspipe.{_HOMES[name]}"), name)
    if name[0].isupper():
        for stage in import_module("fspipe.stages.catalog").STAGES.values():
            if stage.__name__ == name:
                return stage
    raise AttributeError(f"module 'fspipe' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
