"""The shipped pipelines as chains, and the rule by which the default one follows the model."""

from contextlib import suppress
from typing import Any

from fspipe.config.documents import Document, merged, preset
from fspipe.config.settings import Settings
from fspipe.data.event_targets import Survival
from fspipe.data.target import Classification, Regression
from fspipe.models.model import ModelSpec, resolve_model
from fspipe.runtime.errors import UserError
from fspipe.stages.catalog import build_stage
from fspipe.stages.chain import Chain

_SIZES = ("k", "min_k", "max_k", "tolerance")  # of the last stage; they mean the same in both pipelines


def make_chain(
    pipeline: str = "default", *, k: int | None = None, model: ModelSpec = None, **params: Any
) -> Chain:
    """One of the shipped pipelines, as a scikit-learn selector.

    Parameters
    ----------
    pipeline
        The preset's name, such as ``default``, ``boosted`` or ``fast``.
    k
        The number of features to end with. By default the pipeline decides.
    model
        The model to select for: a name, its settings or an estimator. By default the pipeline's own.
    **params
        What any chain takes, such as ``keep``, ``seed`` and ``n_jobs``, or ``label__name`` for a stage's parameter.

    Returns
    -------
    An unfitted Chain.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> int(make_chain("wide", k=3).fit(*load_wine(return_X_y=True)).get_support().sum())
    3
    """
    document = preset("pipeline", pipeline)
    model = document.get("default_model") if model is None else model
    if pipeline == "default" and _is_tree(model):
        document = preset("pipeline", "boosted")
    stages = {label: stage for label, stage in document["stages"].items() if stage}
    if k is not None:
        last: Any = next(reversed(stages.values()), None)
        if last is None or "k" not in build_stage(last, "k").get_params():
            last = stages["size"] = {"method": "random_forest"}
        last.pop("max_k", None)
        last["k"] = k
    return Chain([(label, build_stage(stage, label)) for label, stage in stages.items()], model).set_params(
        **params
    )


def following_the_model(settings: Settings) -> Settings:
    """The default pipeline selects for trees if the model is made of trees, and with no model the choice is auto.

    Stages of the user's own stay as they are, with a linear model by default.
    """
    stages = _for_trees(settings.stages) if settings.order is None else None
    if stages is None:
        return settings
    if settings.model in ({}, {"name": "auto"}):
        return settings.model_copy(
            update={"model": {"name": "auto"}, "tree_stages": settings.tree_stages or stages}
        )
    if _is_tree(settings.model):
        return settings.model_copy(update={"stages": stages})
    return settings


def _is_tree(model: ModelSpec) -> bool:
    for task in (Classification((0, 1)), Regression(), Survival()):
        with suppress(UserError):  # a model that serves neither is refused later, with the data at hand
            return resolve_model(model, task, 0).is_tree
    return False


def _for_trees(stages: Document) -> Document | None:
    """The boosted pipeline, if these stages are the default one, up to the size asked of it."""
    size = {key: value for key, value in (stages.get("search") or {}).items() if key in _SIZES}
    if stages != merged(preset("pipeline", "default")["stages"], {"search": size}):
        return None
    return merged(preset("pipeline", "boosted")["stages"], {"search": size})
