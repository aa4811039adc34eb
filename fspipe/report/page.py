"""A result as one self-contained HTML page, and its figures as files."""

import json
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import pandas as pd
import yaml

from fspipe.evaluation.curves import class_rates
from fspipe.evaluation.nested.coefficients import shareable_terms
from fspipe.evaluation.outcome import Outcome
from fspipe.report.figures import by_importance, figures, measured_importance
from fspipe.report.markup import Grid, number_column, render, text_column
from fspipe.report.methods import methods_paragraph
from fspipe.report.prediction_figures import curves_of
from fspipe.report.stage_figures import stage_name
from fspipe.report.wording import aligned, number, probability, reasons

_IMAGES = ("scores", "importance", "null")
_RATIOS = {"classification": "Odds ratio", "survival": "Hazard ratio", "count": "Rate ratio"}
_STAGE_COLUMNS = {"label", "method", "kind", "n_in", "n_out", "seconds"}
_charts = lru_cache(1)(figures)  # a run asks for its page and then for its files


def render_report(result: Outcome) -> str:
    """The content of report.html."""
    features, charts = by_importance(result), _charts(result)
    terms = None if result.coefficients is None else shareable_terms(result.coefficients)
    return render(
        "report.html",
        result=result,
        selected=features["feature"][features["selected"]].tolist(),
        charts=charts,
        of_stages=lambda *kinds: [
            c for name, c in charts.items() if name.endswith(tuple(f".{k}" for k in kinds))
        ],
        stages=[(stage_name(stage), stage, _facts(stage)) for stage in result.stages],
        features=_feature_grid(features),
        stand_ins=_stand_in_grid(pd.DataFrame(result.stand_ins)) if result.stand_ins else None,
        excluded=_excluded_grid(result.excluded) if result.excluded else None,
        equation=None if terms is None else _equation_grid(terms, _RATIOS.get(result.task, "Ratio")),
        scorecard=None if result.scorecard is None else _scorecard_grid(result.scorecard),
        bins=None if result.bins is None else _bins_grid(result.bins),
        has_refit=terms is not None and "std_error" in terms and terms["std_error"].notna().any(),
        rates={name: class_rates(rows, label) for name, rows, label in curves_of(result) if result.classes},
        methods=methods_paragraph(result),
        is_abridged=terms is not None and terms["coefficient"].isna().any(),
        config=result.config and _as_yaml(result.config),
    )


def figure_images(result: Outcome) -> dict[str, bytes]:
    """By file name: every figure as SVG, and the main ones as PNG too.

    A sweep's jobs, whose folders are numbered, get no PNG: drawing it would take a third of a short job's time.
    """
    from fspipe.report.drawing import draw, svg  # importing this module should not load Matplotlib

    charts = _charts(result)
    files = {f"{name}.svg": svg(chart).encode() for name, chart in charts.items()}
    if result.folder and result.folder.name.isdecimal():
        return files
    names = [name for name in (*_IMAGES, "funnel") if name in charts][: len(_IMAGES)]
    return files | {f"{name}.png": draw([charts[name]]).png() for name in names}


def _facts(stage: Mapping[str, Any]) -> str:
    return "; ".join(
        f"{key.replace('_', ' ')}: {value if isinstance(value, str | bool) else number(value)}"
        for key, value in stage.items()
        if key not in _STAGE_COLUMNS and isinstance(value, str | int | float) and value != ""
    )


def _feature_grid(features: pd.DataFrame) -> Grid:
    fates = ("dropped by " + features["dropped_by"].fillna("").astype(str)).mask(
        features["selected"], "selected"
    )
    importance = measured_importance(features)
    association = features.get("association_p_adjusted", pd.Series(float("nan"), features.index))
    columns = [
        text_column("Feature", features["feature"], "name"),
        text_column("Fate", fates, "fate"),
        number_column("Folds", features["selection_frequency"], "{:.0%}".format),
        number_column("Importance", importance, aligned(importance)),
        number_column("Reliance p", measured_importance(features, "p_adjusted"), probability),
        number_column("Association p", association, probability),
        text_column("Reason", reasons(features), "reason"),
    ]
    return Grid("features", columns, features["selected"].tolist())


def _stand_in_grid(pairs: pd.DataFrame) -> Grid:
    columns = [
        text_column("Selected feature", pairs["feature"], "name"),
        text_column("Stand-in", pairs["stand_in"], "name"),
        number_column("Correlation", pairs["correlation"]),
    ]
    return Grid("pairs", columns, [False] * len(pairs), first=12)


def _excluded_grid(excluded: Mapping[str, str]) -> Grid:
    columns = [text_column("Column", excluded, "name"), text_column("Reason", excluded.values())]
    return Grid("columns", columns, [False] * len(excluded), first=12)


def _equation_grid(terms: pd.DataFrame, ratio: str) -> Grid:
    refit = {"refit_coefficient": "Refitted", "std_error": "Standard error"}
    refit |= {"ratio": ratio, "low": "95% low", "high": "95% high"}
    columns = [
        text_column("Class", terms["class"]),
        text_column("Feature", terms["feature"], "name"),
        text_column("Level", terms["level"]),
        number_column("Coefficient", terms["coefficient"], "{:,.5g}".format),
        *(
            number_column(title, terms[name], "{:,.4g}".format)
            for name, title in refit.items()
            if name in terms
        ),
        number_column("Value if missing", terms["value_if_missing"], "{:,.5g}".format),
    ]
    return Grid("terms", columns, [False] * len(terms))


def _scorecard_grid(card: pd.DataFrame) -> Grid:
    figures = {"information_value": "Information value", "vif": "VIF", "psi": "PSI"}
    figures |= {"coefficient": "Coefficient", "std_error": "Standard error"}
    columns = [
        text_column("Feature", card["feature"], "name"),
        *(number_column(title, card[name], "{:,.3f}".format) for name, title in figures.items()),
        text_column("Sign", card["sign"]),
    ]
    return Grid("terms", columns, [False] * len(card))


def _bins_grid(bins: pd.DataFrame) -> Grid:
    columns = [
        text_column("Feature", bins["feature"], "name"),
        text_column("Bin", bins["content"], "reason"),
        number_column("Rows", bins["rows"]),
        number_column("Positive rate", bins["positive_rate"], "{:.1%}".format),
        number_column("Weight of evidence", bins["woe"], "{:z.3f}".format),
        number_column("Information value", bins["information_value"], "{:z.3f}".format),
    ]
    return Grid("bins", columns, [False] * len(bins))


def _as_yaml(config: Mapping[str, Any]) -> str:
    return yaml.safe_dump(json.loads(json.dumps(config, default=str)), sort_keys=False, allow_unicode=True)
