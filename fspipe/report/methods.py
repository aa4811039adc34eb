"""A methods paragraph for a paper, from what the run did."""

import math
from collections.abc import Iterator, Mapping
from functools import cache
from importlib.resources import files
from typing import Any

import yaml

from fspipe.evaluation.outcome import LISTED, Outcome
from fspipe.report import wording
from fspipe.runtime.errors import counted, listing

# A method that is not here, such as a plugin's, goes by its own name.
_METHODS = {
    "quality": "data quality checks",
    "missing": "a filter on missing values",
    "variance": "a variance filter",
    "correlation": "a filter on correlation between features",
    "vif": "a filter on variance inflation factors",
    "anova": "a univariate F test",
    "chi2": "a chi-squared test",
    "kruskal": "the Kruskal-Wallis test",
    "pearson": "Pearson correlation with the target",
    "spearman": "Spearman correlation with the target",
    "mutual_info": "mutual information with the target",
    "information_value": "information value",
    "mrmr": "minimum redundancy, maximum relevance (Ding and Peng 2005)",
    "cmim": "conditional mutual information maximisation (Fleuret 2004)",
    "relieff": "ReliefF (Robnik-Šikonja and Kononenko 2003)",
    "lasso": "the lasso (Tibshirani 1996)",
    "elastic_net": "the elastic net (Zou and Hastie 2005)",
    "ridge": "ridge coefficients (Hoerl and Kennard 1970)",
    "random_forest": "random forest importance (Breiman 2001)",
    "stability_selection": "stability selection (Meinshausen and Bühlmann 2010)",
    "knockoffs": "the knockoff filter (Barber and Candès 2015)",
    "boruta": "Boruta (Kursa and Rudnicki 2010)",
    "rfe": "recursive feature elimination (Guyon et al. 2002)",
    "best_first": "best-first search (Kohavi and John 1997)",
    "forward": "forward selection",
    "backward": "backward elimination",
    "gate": "tests against noise at a controlled false discovery rate",
    "prune": "forward selection on the training fit",
    "stepwise": "stepwise selection",
    "scorecard": "information value, correlation, variance inflation and sign-checked stepwise logistic regression, "
    "all on weights of evidence",
    "exhaustive": "exhaustive search",
    "genetic": "a genetic algorithm",
    "annealing": "simulated annealing",
}
_STAGE_SETTINGS = (
    "k",
    "fraction",
    "threshold",
    "min_iv",
    "max_p",
    "max_correlation",
    "max_vif",
    "criterion",
    "max_k",
    "l1_ratio",
    "C",
    "alpha",
    "min_gain",
    "max_cost",
)
_MODEL_SETTINGS = (
    "C",
    "alpha",
    "class_weight",
    "n_estimators",
    "max_depth",
    "learning_rate",
    "n_neighbors",
    "kernel",
)


def methods_paragraph(result: Outcome) -> tuple[str, list[str]]:
    """The paragraph, and the references that it cites."""
    text = " ".join([*_data(result), *_selection(result), *_evaluation(result)])
    return text, [reference for cited, reference in _references().items() if cited in text]


@cache
def _references() -> dict[str, str]:
    return yaml.safe_load(files("fspipe.report").joinpath("templates/references.yaml").read_text("utf-8"))


def _settings(values: Mapping[str, Any], names: tuple[str, ...]) -> str:
    given = [f"{name} = {values[name]}" for name in names if values.get(name) not in (None, "auto")]
    return f" with {wording.joined(given)}" if given else ""


def _data(result: Outcome) -> Iterator[str]:
    version = f" {result.versions['fspipe']}" if "fspipe" in result.versions else ""
    seed = f" (random seed {result.config['seed']})" if "seed" in result.config else ""
    yield (
        f"We used fspipe{version}{seed} to select among {counted(result.n_features, 'candidate feature')} for "
        f"predicting {wording.target_phrase(result)} from {wording.rows_phrase(result)}."
    )
    if result.config.get("data", {}).get("weights"):
        yield f"Rows were weighted by '{result.config['data']['weights']}'."
    if result.holdout_score is not None and result.predictions is not None:
        # Without folds, the holdout is the one split, and has the number 0.
        folds = result.predictions["fold"]
        size = counted(int((folds == folds.min()).sum()), "row")
        files = f", from {counted(len(result.validation), 'validation file')}," if result.validation else ""
        yield f"A holdout of {size}{files} was set aside first, and had no part in selection or fitting."


def _selection(result: Outcome) -> Iterator[str]:
    steps = []
    for stage in result.stages:
        settings = result.config.get("stages", {}).get(stage["label"]) or {}
        names = (*_STAGE_SETTINGS, "correction") if settings.get("max_p") else _STAGE_SETTINGS
        name = _METHODS.get(stage["method"], f"the method '{stage['method']}'")
        if stage["method"] == "anova" and result.task in ("survival", "count"):
            name = "a univariate score test"
        steps.append(f"{name}{_settings(settings, names)}, leaving {stage['n_out']:,}")
    yield f"Features were selected by {'; then '.join(steps)}." if steps else "No feature was removed."
    forced = result.features["feature"][result.features["reason"] == LISTED].tolist()
    if forced:
        yield f"Selection always kept {listing(forced, 10)}."
    model = {
        name: value for name, value in result.config.get("model", {}).items() if name not in result.tuned
    }
    if model.get("C") == math.inf and result.model in ("logistic", "scorecard"):
        yield f"Predictions came from unpenalised logistic regression{_settings(model, ('class_weight',))}."
    else:
        yield f"Predictions came from the {result.model} model{_settings(model, _MODEL_SETTINGS)}."
    if result.model == "cox":
        yield "It is a proportional hazards model (Cox 1972), with tied times handled as in Efron (1977)."
    if model.get("preprocess") == "woe":
        yield "Its inputs were weights of evidence, in bins that were fitted to the training rows."
    if result.tuned:
        chosen = _settings(result.tuned, tuple(result.tuned))
        yield f"It was tuned on the training rows alone, and the final model was fitted{chosen}."


def _evaluation(result: Outcome) -> Iterator[str]:
    if result.score is None or result.folds is None:
        yield "Performance on new rows was not estimated."
        return
    metric = wording.metric_name(result.metric)
    if wording.has_folds(result):
        is_mean = math.isclose(result.score, result.folds["score"].mean())
        how = "averaged over the folds" if is_mean else "on the pooled held-out predictions"
        yield (
            f"Performance was estimated by cross-validation ({result.design}), as {metric} {how}. Preprocessing, "
            "selection and model fitting were repeated on each fold's training rows alone, to avoid selection bias "
            "(Ambroise and McLachlan 2002). The reported subset comes from one more fit, to all the rows"
            + ("." if result.holdout_score is None else " outside the holdout.")
        )
    else:
        yield f"Performance was estimated as {metric} on a single split ({result.design})."
    if result.config.get("evaluation", {}).get("gap"):
        yield f"A gap of {result.config['evaluation']['gap']} was left between training and test rows."
    if result.score_ci:
        widened = ", widened for the variation between training sets" if wording.has_folds(result) else ""
        yield f"The 95% interval comes from a jackknife of the held-out predictions{widened}."
    if result.stability is not None:
        yield "The stability of the selection is the agreement of the folds' subsets (Nogueira et al. 2018)."
    if result.p_value is not None:
        source = "" if result.test == "frozen" else " (Ojala and Garriga 2010)"
        yield f"The score was tested against {counted(result.permutations or 0, 'permutation')}{source}."
        # The note's first sentence says what was permuted. The rest is advice.
        yield from (f"{text.rstrip('.')}." for text in (result.test_note or "").split(". ")[:1] if text)
    if result.features["p_adjusted"].notna().any():
        yield (
            "A feature's importance is the fall in the score when it is permuted among held-out rows; the p-values "
            "of the model's reliance on it were adjusted over all candidate features (Holm 1979)."
        )
