"""The answer in plain sentences, shared by the page, the notebook and the terminal."""

import math
from collections.abc import Callable, Iterable, Sequence
from numbers import Integral
from typing import Literal

import pandas as pd

from fspipe.evaluation.outcome import LISTED, Outcome
from fspipe.runtime.errors import counted

Verdict = Literal["yes", "no", "unknown"]

LEVEL = 0.05
STABLE, UNSTABLE = 0.75, 0.4  # Nogueira, Sechidis and Brown's scale
BASELINES = {
    "all_features": "all features",
    "keep_only": "only the features in keep",
    "random_subset": "as many random features",
    "pca": "as many principal components",
    "dummy": "no features",
}
RELIANCE = (
    "Reliance p tests whether the model needs a feature on held-out rows, given the others. It is not a test of "
    "association: features that can replace each other may all have a large one."
)
ASSOCIATION = "Association p tests each feature by itself against the target, given any features in keep."
_CLAIMS = {  # what a small p-value shows, where that is not beating chance
    "within_class": "the model uses dependence between features",
    "within_groups": "the model tells rows of the same group apart",
}
_METRIC_WORDS = {"neg": "negative", "roc": "ROC", "auc": "AUC", "r2": "R-squared", "brier": "Brier"}
_METRIC_WORDS |= {"uno": "Uno's", "poisson": "Poisson"}
_METRIC_WORDS |= {"f1": "F1", "d2": "D-squared", "ovr": "(one against the rest)", "ovo": "(class by class)"}


def number(value: float | None) -> str:
    """A count in full; anything else to about three figures. What was not computed is 'n/a'."""
    if value is None or value != value:
        return "n/a"
    if isinstance(value, Integral) or value == 0:
        return f"{int(value):,}"
    size = abs(value)
    if not 0.001 <= size < 1e12:
        return f"{value:.2g}"
    return f"{value:,.{3 if size < 10 else 2 if size < 100 else 1 if size < 1000 else 0}f}"


def aligned(values: Iterable[float]) -> Callable[[float], str]:
    """A way to write these values with the same decimals, so that a column of them lines up."""
    size = max((abs(value) for value in values if math.isfinite(value)), default=0.0)
    if not 1e-4 <= size < 1e12:
        return number
    decimals = max(0, (2 if size < 1 else 3) - math.floor(math.log10(size)))
    return lambda value: f"{value:z,.{decimals}f}" if value == value else "n/a"


def probability(value: float | None) -> str:
    """A p-value, with enough figures to show on which side of 0.05 it lies."""
    if value is None or value != value:
        return "n/a"
    return f"{value:.{4 if abs(value - LEVEL) < 0.001 else 2}g}"


def interval(ends: Sequence[float]) -> str:
    return f"{number(ends[0])} to {number(ends[1])}"


def duration(seconds: float | None) -> str:
    if seconds is None or seconds != seconds:
        return "n/a"
    if seconds < 0.9995:
        return f"{seconds * 1000:.3g} ms" if seconds >= 0.001 else "<1 ms"
    return f"{seconds:.3g} s" if seconds < 120 else f"{seconds / 60:,.0f} min"


def metric_name(metric: str) -> str:
    """'ROC AUC' for roc_auc."""
    return " ".join(_METRIC_WORDS.get(word, word) for word in metric.split("_"))


def capital(text: str) -> str:
    return text[:1].upper() + text[1:]


def joined(parts: Sequence[str]) -> str:
    """'a, b and c'."""
    return " and ".join(filter(None, [", ".join(parts[:-1]), *parts[-1:]]))


def headline(result: Outcome) -> str:
    """What to keep. A subset that failed its test is not recommended."""
    count, whole = len(result.selected), counted(result.n_features, "feature")
    if not count:
        return f"Nothing was selected from {whole}"
    share = f"all {whole}" if count == result.n_features > 1 else f"{count:,} of {whole}"
    if (result.hypothesis or result.test) not in _CLAIMS and _verdict(
        result.p_value, result.smallest_p
    ) == "no":
        return f"Selected {share}, but with no sign that it beats chance"
    if result.gain_p_value is not None and verdict(result) == "no":
        return f"Selected {share}, but with no clear gain over those in keep"
    return f"Keep {share}"


def task_sentence(result: Outcome) -> str:
    """What was predicted, from how much, and by which model."""
    cost = "" if result.cost is None else f" The subset costs {result.cost:,.6g}."
    if result.model_choice:
        return f"Predicting {target_phrase(result)} from {rows_phrase(result)}. {result.model_choice}{cost}"
    return (
        f"Predicting {target_phrase(result)} from {rows_phrase(result)}, with the {result.model} model.{cost}"
    )


def target_phrase(result: Outcome) -> str:
    kind = result.task
    if result.classes:
        two = len(result.classes) == 2
        kind = f"positive class: {result.positive}" if two else counted(len(result.classes), "class")
    data = result.config.get("data", {})
    if data.get("event") is not None:
        kind += f", until '{data['event']}' is {result.positive}"
    if data.get("exposure") is not None:
        kind += f", for each unit of '{data['exposure']}'"
    target = "the target" if result.target is None else f"'{result.target}'"
    return f"{target} ({kind})"


def rows_phrase(result: Outcome) -> str:
    """The rows, and the column that groups them. The groups' own values are cells, and are never given."""
    rows = counted(result.n_rows, "row")
    if not result.n_groups:
        return rows
    declared = result.config.get("data", {}).get("group_by")
    found = [name for name, reason in result.excluded.items() if "marks the groups" in reason]
    columns = joined([f"'{name}'" for name in ([declared] if declared else found)])
    return (
        f"{rows} in {counted(result.n_groups, 'group')} {f'by {columns}' if columns else 'of related rows'}"
    )


def score_sentence(result: Outcome) -> str | None:
    """The held-out score beside its baselines, or else that there is none."""
    metric = metric_name(result.metric)
    if result.score is None:
        if result.train_score is None:
            return None
        return (
            f"There is no score for new rows, as there were no folds and no holdout. On the training rows, "
            f"{metric} is {number(result.train_score)}, which is optimistic."
        )
    text = f"{capital(metric)} is {number(result.score)} on unseen rows"
    details = [result.design, result.score_ci and f"95% interval {interval(result.score_ci)}"]
    if any(details):
        text += f" ({'; '.join(str(detail) for detail in details if detail)})"
    others = [f"{number(score)} with {BASELINES[name]}" for name, score in result.baselines.items()]
    if others:
        text += f", against {joined(others)}"
    if has_separate_holdout(result):
        where = "the validation files together" if result.validation else "the separate holdout"
        text += f". On {where} it is {number(result.holdout_score)}"
        if result.holdout_ci:
            text += f" (95% interval {interval(result.holdout_ci)})"
    return text + "."


def reasons(features: pd.DataFrame) -> pd.Series:
    """Why each feature was dropped or had to stay, or else which other feature it only corrects."""
    if "corrects" not in features:
        return features["reason"]
    remarks = features["corrects"].map("it helps only by correcting '{}'".format, na_action="ignore")
    return features["reason"].astype(object).where(remarks.isna(), remarks)


def has_separate_holdout(result: Outcome) -> bool:
    """Whether there is a holdout beside the folds. With no folds, the holdout gives the score itself."""
    return result.holdout_score is not None and (has_folds(result) or result.holdout_score != result.score)


def is_penalised(result: Outcome) -> bool:
    """Whether the final model's coefficients are shrunk towards zero."""
    settings = result.config.get("model", {}) | result.tuned
    if "C" in settings or "alpha" in settings:
        return bool(settings.get("alpha")) or settings.get("C") not in (None, math.inf)
    return result.model in ("logistic", "ridge", "penalised_linear", "cox", "poisson")


def has_folds(result: Outcome) -> bool:
    return result.folds is not None and len(result.folds) > 1


def stability_number(stability: float) -> str:
    return f"{stability:z.2f}"


def stability_word(result: Outcome) -> str:
    """By the index or, if that is higher, by the share of the subset that every fold chose.

    The index discounts the agreement that chance gives, which is nearly all of it where few features are dropped.
    """
    level = max(result.stability or 0.0, _share_always_chosen(result))
    return "stable" if level >= STABLE else "partly stable" if level >= UNSTABLE else "unstable"


def _share_always_chosen(result: Outcome) -> float:
    added = result.features[result.features["reason"] != LISTED]
    always = added["selected"] & (added["selection_frequency"] == 1)
    return float(always.sum() / max(added["selected"].sum(), added["selection_frequency"].sum(), 1))


def stability_sentence(result: Outcome) -> str | None:
    """How far the folds agree on the subset."""
    if result.stability is None:
        return None
    if result.stability == 1 and len(result.selected) == result.n_features:
        return "No feature was dropped in any fold."
    added = result.features["selected"] & (result.features["reason"] != LISTED)
    subject = "selection" if added.sum() == len(result.selected) else "selection beyond keep"
    word, index = stability_word(result), stability_number(result.stability)
    scale = "1 is identical subsets and 0 is random ones"
    text = f"The {subject} is {word}: the folds agree at {index}, where {scale}."
    if result.stability < UNSTABLE <= _share_always_chosen(result):
        text = (
            f"The {subject} is {word}, though the folds differ in the few features that they drop "
            f"(the index is {index}, where {scale})."
        )
    count = int(added.sum())
    if not count:
        return text
    always = int((result.features["selection_frequency"][added] == 1).sum())
    if count == 1:
        return f"{text} The selected feature was {'' if always else 'not '}chosen in every fold."
    share = "all were" if always == count else {0: "none was", 1: "one was"}.get(always, f"{always:,} were")
    return f"{text} Of the {count:,} selected features, {share} chosen in every fold."


def verdict(result: Outcome) -> Verdict:
    """Whether the test that leads, which with ``keep`` is the gain's, rejects its null hypothesis."""
    if result.gain_p_value is not None:
        return _verdict(result.gain_p_value, _smallest_gain_p(result))
    return _verdict(result.p_value, result.smallest_p)


def chance_sentence(result: Outcome) -> str | None:
    """What the permutation test found, or why there is no p-value."""
    if result.p_value is None:
        return result.test_note
    found, p = _verdict(result.p_value, result.smallest_p), _p_clause(result.p_value, result.smallest_p)
    score = "the whole subset's score" if result.gain_p_value is not None else "the score"
    claim = _CLAIMS.get(result.hypothesis or str(result.test), f"{score} beats chance")
    text = {
        "yes": f"{capital(claim)} ({p}).",
        "no": f"There is no sign that {claim} ({p}).",
        "unknown": f"The test cannot tell whether {claim} ({p}).",
    }[found]
    if result.null_mean is not None:
        data = "Features shuffled within each class" if result.test == "within_class" else "Permuted targets"
        against = "Against permuted targets, the same predictions" if result.test == "frozen" else data
        text += f" {against} score {number(result.null_mean)} on average."
    return _gain_sentence(result) + text


def _gain_sentence(result: Outcome) -> str:
    if result.gain_p_value is None:
        return ""
    p = _p_clause(result.gain_p_value, _smallest_gain_p(result))
    return {
        "yes": f"The added features improve on those in keep ({p}). ",
        "no": f"There is no sign that other features improve on those in keep ({p}). ",
        "unknown": f"The test cannot tell whether other features improve on those in keep ({p}). ",
    }[verdict(result)]


def _smallest_gain_p(result: Outcome) -> float | None:
    """Beside the frozen test the gain gets a t test, which has no floor."""
    return 1 / (1 + result.permutations) if result.test == "refit" and result.permutations else None


def _verdict(p: float | None, smallest: float | None) -> Verdict:
    if p is None or (smallest or 0) > LEVEL:
        return "unknown"
    return "yes" if p <= LEVEL else "no"


def _p_clause(p: float, smallest: float | None) -> str:
    text = f"p = {probability(p)}"
    if smallest is not None and math.isclose(p, smallest):
        return f"{text}, the least this design can give"
    return (
        f"{text}; this design cannot give less than {probability(smallest)}"
        if (smallest or 0) > LEVEL
        else text
    )
