"""Which engine, if any, reproduces a model."""

from functools import cache, lru_cache
from typing import Any

from fspipe.models.model import Model
from fspipe.runtime.errors import UserError, suggest
from fspipe.scorers.fast import FastScorer
from fspipe.scorers.gaussian import DiscriminantScorer, NaiveBayesScorer
from fspipe.scorers.knn import NeighbourScorer
from fspipe.scorers.linear import LinearScorer
from fspipe.scorers.logistic import LogisticScorer

_ENGINES = (LinearScorer, LogisticScorer, NeighbourScorer, NaiveBayesScorer, DiscriminantScorer)


@lru_cache(maxsize=256)
def find_engine(model: Model, engine: str = "auto") -> tuple[type[FastScorer] | None, str]:
    """The engine for exactly this estimator class and these parameters, or None and the reason."""
    if engine not in ("auto", "refit"):
        raise UserError(f"engine: there is no '{engine}'. {suggest(engine, ['auto', 'refit'])}")
    if engine == "refit":
        return None, "engine is set to refit"
    cls: type = type(model.estimator)
    found = next((scorer for scorer in _ENGINES if cls in scorer.estimators), None)
    if found is None:
        return None, f"there is no fast scorer for {cls.__name__}"
    for name, value in model.params.items():
        accepts = found.accepts.get(name)
        if not (accepts(value) if accepts else _is_default(value, _defaults(cls).get(name))):
            return None, f"the fast {found.name} scorer does not reproduce {name}={value!r}"
    return found, ""


@cache
def _defaults(cls: type) -> dict[str, Any]:
    return cls().get_params()


def _is_default(value: Any, default: Any) -> bool:
    return value is default or (isinstance(value, int | float | str) and value == default)
