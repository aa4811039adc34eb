"""The settings of one run, validated. Their defaults are in conf/config.yaml."""

import re
from typing import Annotated, Any, get_args

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from fspipe.config.documents import GROUPS, Document, defaults, merged
from fspipe.core.folds import Folds
from fspipe.evaluation.protocol import Baseline, Test
from fspipe.io.settings import DataSettings, Names
from fspipe.runtime.errors import UserError, suggest
from fspipe.runtime.params import Count, Natural, Seed
from fspipe.stages.catalog import build_stage
from fspipe.stages.chain import Chain

# A stage takes these in Python only.
RUN_LEVEL = ("keep", "feature_groups", "costs", "task", "positive", "n_jobs")
_LABEL = re.compile(r"(?!.*__)[\w-]{1,64}")


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


class _Section(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)


class Cost(_Section):
    columns: Names
    cost: float = Field(ge=0)


class Evaluation(_Section):
    folds: Natural | str | dict[str, Any]
    repeats: Count
    holdout: Any
    gap: Natural | str
    horizon: Count | str | None
    window: Count | str | None
    seed: Seed | None
    baselines: Annotated[list[Baseline], BeforeValidator(_listed)]


class Significance(_Section):
    test: Annotated[Test, BeforeValidator(lambda value: value or "none")]
    permutations: Natural


class Tracking(_Section):
    uri: str | None
    experiment: str | None
    model: bool
    predictions: bool


class ExecutorSettings(_Section):
    address: str | None


class Settings(_Section):
    data: DataSettings
    keep: Names
    feature_groups: dict[str, Names]
    costs: dict[str, Cost]
    model: dict[str, Any]
    metric: str | dict[str, Any]
    stages: dict[str, dict[str, Any] | None]
    tree_stages: dict[str, dict[str, Any] | None]
    order: Annotated[list[str] | None, BeforeValidator(_listed)]
    evaluation: Evaluation
    significance: Significance
    tracking: Tracking
    plugins: list[str]
    seed: Seed
    n_jobs: int
    cache: bool
    executor: ExecutorSettings

    def tree_chain(self) -> Chain | None:
        """The stages that run where ``model: auto`` chooses trees, if they differ."""
        return (
            self.model_copy(update={"stages": self.tree_stages, "order": None}).chain()
            if self.tree_stages
            else None
        )

    def chain(self) -> Chain:
        """The stages that run, in order."""
        built: dict[str, Any] = {}
        for label, params in self.stages.items():
            if not _LABEL.fullmatch(label) or label.casefold() in map(str.casefold, built):
                raise UserError(
                    f"stages: '{label}' cannot be a label. Use a new name of letters, digits, - and _."
                )
            for key in set(params or ()) & set(RUN_LEVEL):
                place = f"data.{key}" if key in ("task", "positive") else key
                raise UserError(f"stages.{label}.{key}: this holds for the whole run. Set {place} instead.")
            if params is not None:
                built[label] = build_stage(params, f"stages.{label}")
        order = list(self.stages) if self.order is None else self.order
        for label in order:
            if label not in self.stages:
                raise UserError(f"order: there is no stage '{label}'. {suggest(label, built)}")
        if len(set(order)) < len(order):
            raise UserError("order names a stage twice. To run it twice, give it two labels.")
        return Chain([(label, built[label]) for label in order if label in built])


def validate_settings(values: Document) -> Settings:
    """Check everything that can be checked without the data. The first mistake becomes the message."""
    try:
        settings = Settings.model_validate(merged(defaults(), values))
    except ValidationError as error:
        raise UserError(explain(error, Settings)) from None
    settings.chain()
    settings.tree_chain()
    Folds.of(settings.evaluation.folds, "evaluation.folds")
    if settings.n_jobs == 0:
        raise UserError("n_jobs should be a number of cores, or -1 for all of them, but it is 0.")
    return settings


def explain(error: ValidationError, root: type[BaseModel]) -> str:
    """Pydantic's first complaint, as where, what was found and what to do."""
    first = min(error.errors(), key=lambda item: item["type"] != "extra_forbidden")
    # A union adds the name of each type that it tried.
    path = [
        str(key)
        for key in first["loc"]
        if not re.fullmatch(r"int|str|bool|float|.*\[.*|constrained-.*", str(key))
    ]
    where = ".".join(path)
    if first["type"] == "extra_forbidden":
        section = _section_at(root, path[:-1])
        known = [*section.model_fields, *(GROUPS if section is Settings else ())]
        homes = [f"{home}.{path[-1]}" for home in root.model_fields if path[-1] in _fields_at(root, [home])]
        return f"{where}: there is no such setting. {suggest(*((homes[0], homes) if homes else (path[-1], known)))}"
    keys = _fields_at(root, path)
    if first["type"] == "model_type" and keys:
        return f"{where} is a section. Set one of its keys, such as {where}.{keys[0]}."
    if first["type"] == "missing":
        return f"{where} is required."
    if path[:1] == ["stages"] and first["type"] == "dict_type":
        return f"{where} should look like {'{screen: {method: anova}}' if len(path) == 1 else '{method: anova}'}."
    wants = re.sub(r"^(Input |Value error, )| or instance of \w+", "", first["msg"])
    found = "" if isinstance(first["input"], dict) else f", but it is {first['input']!r}"
    return f"{where}: {wants}{found}."


def _section_at(root: type[BaseModel], path: list[str]) -> type[BaseModel]:
    for key in path:
        if key in root.model_fields:
            annotation = root.model_fields[key].annotation
            inner = (kind for kind in (annotation, *get_args(annotation)) if hasattr(kind, "model_fields"))
            root = next(inner, BaseModel)  # type: ignore[assignment]
    return root


def _fields_at(root: type[BaseModel], path: list[str]) -> list[str]:
    section = _section_at(root, path)
    return [] if section is BaseModel else list(section.model_fields)
