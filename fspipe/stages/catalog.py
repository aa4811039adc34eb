"""The registry of selection methods."""

from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from fspipe.models.estimators import is_unnamed
from fspipe.runtime.errors import UserError
from fspipe.runtime.params import parameters, validate
from fspipe.runtime.registry import Registry
from fspipe.stages.base import Stage

S = TypeVar("S", bound=type[Stage])

STAGES: Registry[type[Stage]] = Registry("method", "fspipe.stages")


def register(name: str) -> Callable[[S], S]:
    """Class decorator: make a Stage available as ``method: name``."""

    def decorate(cls: S) -> S:
        cls.method = name
        STAGES.add(name, cls)
        return cls

    return decorate


def make_stage(method: str, /, **params: Any) -> Stage:
    """The registered method with these parameters, validated.

    Parameters
    ----------
    method
        The method's name, as ``fspipe methods`` lists it.
    **params
        Its parameters.

    Returns
    -------
    An unfitted stage, which is a scikit-learn selector.
    """
    return build_stage({"method": method, **params}, method)


def build_stage(settings: Mapping[str, Any], where: str) -> Stage:
    """A stage from ``{method: ..., parameters}``. Errors name the config path ``where``."""
    params = dict(settings)
    if "method" not in params:
        raise UserError(
            f"{where} has no method. Add one, such as 'method: anova'; 'fspipe methods' lists them."
        )
    cls: Any = STAGES.find(params.pop("method"), f"{where}.method")
    validate(cls, params, where)
    own = parameters(cls)["model"].default if is_unnamed(params.get("model")) else None
    if isinstance(own, str):
        params["model"] = {**params["model"], "name": own}  # this method's default is not the run's model
    stage = cls(**params)
    stage.validate(where)
    return stage
