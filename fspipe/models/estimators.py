"""From a model's name or settings to a scikit-learn estimator."""

import inspect
from collections.abc import Iterable, Mapping, Sequence
from pkgutil import resolve_name
from typing import Any

from fspipe.data.target_coding import TARGETS
from fspipe.models.catalog import MODELS, Preprocess
from fspipe.models.library import library_of
from fspipe.runtime.errors import UserError, suggest

OWN_KEYS = ("name", "_target_", "preprocess", "tune")  # fspipe's settings, beside the estimator's
_MODEL_METHODS = ("fit", "predict", "get_params")


def as_settings(spec: Any) -> dict[str, Any]:
    """A name or mapping as a mapping."""
    if spec is None or isinstance(spec, str):
        return {"name": spec}
    if not isinstance(spec, Mapping):
        raise UserError(f"model should be a name, a mapping or an estimator, but it is {spec!r}.")
    return dict(spec)


def is_unnamed(spec: Any) -> bool:
    """Whether it is a mapping that gives parameters without saying of which model."""
    return isinstance(spec, Mapping) and not (spec.get("name") or spec.get("_target_"))


def parameter_names(cls: type) -> list[str]:
    """The parameters of an estimator class, aliases included."""
    return library_of(cls).parameter_names(cls)


def estimator_classes(settings: Mapping[str, Any], where: str) -> list[type]:
    """The classes that the settings could stand for, while the task is not known."""
    if settings.get("_target_"):
        return [_model_class(settings["_target_"], where)]
    names = [settings["name"]] if settings.get("name") else [t.default_model for t in TARGETS.values()]
    classes = (MODELS.find(name, where).estimator_class(task) for name in names for task in TARGETS)
    return [cls for cls in classes if cls]


def build_estimator(settings: Mapping[str, Any], task: str) -> tuple[str, Any, Preprocess]:
    """The model's name, its estimator, and the preprocessing that it gets by default."""
    preprocess: Preprocess = "minimal"
    defaults: Mapping[str, Any] = {}
    cls: type | None
    if settings.get("_target_") and settings.get("name"):
        raise UserError("model has both a name and a _target_. Remove one of them.")
    if settings.get("_target_"):
        name, cls = settings["_target_"], _model_class(settings["_target_"], "model")
    else:
        name = settings.get("name") or TARGETS[task].default_model
        entry = MODELS.find(name, "model")
        cls, preprocess = entry.estimator_class(task), entry.preprocess
        defaults = entry.defaults.get(task, {})
        if cls is None:
            others = ", ".join(other for other in MODELS if task in MODELS[other].classes)
            raise UserError(f"model: '{name}' is not for {task}. Use one of {others}, or set data.task.")
    estimator = _construct(cls, {**defaults, **own_parameters(settings)})
    if not _has(estimator, *_MODEL_METHODS):  # a Pipeline can predict only if its last step can
        raise UserError(f"model: '{name}' is not a scikit-learn estimator with fit and predict.")
    return name, estimator, preprocess


def own_parameters(settings: Mapping[str, Any]) -> dict[str, Any]:
    """The settings that go to the estimator, with any estimators among them built."""
    return {key: _instantiate(value) for key, value in settings.items() if key not in OWN_KEYS}


def import_target(path: str, where: str) -> Any:
    """Whatever the path names. Check what it is before calling it."""
    try:
        return resolve_name(path)
    except (ImportError, AttributeError, ValueError, TypeError) as error:
        raise UserError(
            f"{where}._target_: cannot import '{path}' ({error}). Check it is installed."
        ) from None


def _import_class(path: str, where: str) -> type:
    found = import_target(path, where)
    if not inspect.isclass(found):
        raise UserError(f"{where}._target_: '{path}' is not a class. Name one, such as sklearn.svm.SVC.")
    return found


def _model_class(path: str, where: str) -> type:
    cls = _import_class(path, where)
    if not _has(cls, *_MODEL_METHODS):
        raise UserError(f"{where}._target_: '{path}' is not a scikit-learn estimator with fit and predict.")
    return cls


def _part_class(path: str) -> type:
    """The class of something that an estimator takes as a parameter."""
    from sklearn.compose import make_column_selector

    cls = _import_class(path, "model")
    is_splitter = _has(cls, "split", "get_n_splits")
    if not (_has(cls, "get_params") or is_splitter or issubclass(cls, make_column_selector)):
        raise UserError(
            f"model._target_: '{path}' cannot be part of a model. Name the class of a scikit-learn estimator, "
            "transformer, kernel, splitter or column selector."
        )
    return cls


def _has(thing: Any, *methods: str) -> bool:
    return all(hasattr(thing, method) for method in methods)


def check_parameter_names(classes: Sequence[type], keys: Iterable[str]) -> None:
    """Refuse a key that none of the classes takes."""
    if not any(library_of(cls).takes_any_parameter(cls) for cls in classes):
        known = [name for cls in classes for name in parameter_names(cls)]
        for key in (key for key in keys if key not in known):
            title = " or ".join(dict.fromkeys(cls.__name__ for cls in classes))
            raise UserError(f"model: {title} has no parameter '{key}'. {suggest(key, [*known, *OWN_KEYS])}")


def _construct(cls: Any, params: dict[str, Any]) -> Any:
    check_parameter_names([cls], params)
    try:
        return cls(**library_of(cls).translated(params))
    except TypeError as error:
        raise UserError(f"model: {error}") from None


def _instantiate(value: Any) -> Any:
    """Build the estimators nested in a parameter, such as the steps of a Pipeline."""
    if isinstance(value, list):
        return [_instantiate(item) for item in value]
    if not (isinstance(value, Mapping) and "_target_" in value):
        return value
    cls = _part_class(value["_target_"])
    return _construct(cls, {key: _instantiate(item) for key, item in value.items() if key != "_target_"})
