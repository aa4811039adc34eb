"""The pages, their figures and the notebook display. Those that take ``browser`` need Chromium."""

import re
import shutil
import subprocess
import sys
from dataclasses import replace
from html import escape
from io import BytesIO
from pathlib import Path
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib.image import imread
from sklearn.datasets import load_diabetes, load_wine

import fspipe
from fspipe import Chain, make_stage
from fspipe.evaluation.comparison.compare import compare
from fspipe.report.chart import Axis, Box, Chart, Dots
from fspipe.report.comparison import render_comparison
from fspipe.report.comparison_figures import comparison_figures
from fspipe.report.drawing import draw, svg
from fspipe.report.figures import figures
from fspipe.report.labels import fitted
from fspipe.report.methods import methods_paragraph
from fspipe.report.page import figure_images, render_report
from fspipe.report.wording import chance_sentence, headline, score_sentence, stability_sentence
from fspipe.stages.catalog import STAGES

pytestmark = pytest.mark.filterwarnings("error")

CURVES = ("roc", "precision_recall", "calibration")
ODD_NAMES = {
    "flavanoids": "<script>",
    "proline": '</script><b>bold</b> & "quoted"',
    "alcohol": r"$\frac{price$ in $",
    "hue": "色相の値",
    "color_intensity": "شدة اللون",
    "ash": "_" + "a_very_long_name" * 20,
}


def study(stage=None, load=load_wine, **options):
    X, y = load(return_X_y=True, as_frame=True)
    stages = [
        ("clean", make_stage("quality")),
        ("embed", make_stage("lasso")),
        ("search", make_stage("forward")),
    ]
    options = {"permutations": 0, "n_jobs": 1} | options
    return fspipe.evaluate(
        Chain(stages) if stage is None else stage, X.rename(columns=ODD_NAMES), y, **options
    )


@pytest.fixture(scope="module")
def full():
    config = {"data": {"drop": ["<i>"]}}
    found = study(test="frozen", permutations=99, holdout=0.2)
    return replace(
        found, name="<b>wine", config=config, command="fspipe data=wine", excluded={"<b>": "an id"}
    )


@pytest.fixture(scope="module")
def wide():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(40, 20_000))).add_prefix("ENSG_expression_of_gene_")
    return fspipe.evaluate(
        make_stage("anova", k=50), X, np.arange(40) % 2, folds=2, permutations=0, baselines=()
    )


@pytest.fixture(scope="module")
def comparison():
    configs = {
        k: {"stages": {"screen": {"method": "anova", "k": k}}, "keep": ["<b>"] * (k % 2)}
        for k in range(1, 11)
    }
    return compare(
        [replace(study(make_stage("anova", k=k), baselines=()), config=c) for k, c in configs.items()]
    )


def test_the_page_gives_the_answer_and_every_figure(full):
    page = render_report(full).replace("&#39;", "'")
    for say in (headline, score_sentence, stability_sentence, chance_sentence):
        assert say(full) in page
    charts = figures(full)
    assert set(charts) == {
        "scores", "funnel", "importance", "folds", "null", "embed.importance", "embed.penalty_path", "search.path",
        "sizes", "roc", "precision_recall", "calibration",
    }  # fmt: skip
    assert all(f'aria-label="{chart.title}"' in page for chart in charts.values())
    assert page.count("<script") == 1
    assert "<b>" not in page
    assert render_report(full) == render_report(full)


def test_figures_show_the_results_own_numbers(full):
    charts = figures(full)
    assert charts["funnel"].values == ["13", *(str(stage["n_out"]) for stage in full.stages)]
    assert [mark.x for mark in charts["search.path"].marks if mark.label == "chosen"] == [
        [len(full.selected)]
    ]
    *bars, observed = charts["null"].marks
    assert (sum(bar.y[1] for bar in bars), observed.x[0]) == (full.permutations, full.score)
    importance, names = charts["importance"], charts["importance"].rows
    lengths = [mark.x[1] for mark in importance.marks if isinstance(mark, Box)]
    assert lengths == full.features.set_index("feature")["importance"][names].tolist()
    assert charts["embed.importance"].rows[: len(names)] == names
    assert sum(bool(mark.label) for mark in charts["folds"].marks) == full.folds["n_selected"].sum()


@pytest.mark.parametrize(
    ("make", "words", "names"),
    [
        (
            lambda: study(make_stage("anova", threshold=1e9)),
            "Nothing was selected",
            {"sizes", "scores", "funnel"},
        ),
        (
            lambda: study(make_stage("lasso"), folds=0),
            "no score for new rows",
            {"funnel", "Lasso.importance", "Lasso.penalty_path"},
        ),
        (
            lambda: study(make_stage("anova"), folds=0, holdout=0.3),
            "a holdout of 54 rows",
            {"sizes", "scores", "funnel", "importance", *CURVES},
        ),
        (
            lambda: study(Chain([]), load_diabetes),
            "Keep all 10 features",
            {"scores", "importance", "folds", "predicted"},
        ),
        (lambda: study(Chain([]), folds=0), "Not measured", set()),
        (
            lambda: study(make_stage("anova", k=2), keep=["<script>"], permutations=19, folds=2),
            "Gain over keep",
            {"scores", "funnel", "importance", "folds", "null", "gain", "sizes", *CURVES},
        ),
    ],
    ids=["empty", "no folds", "holdout only", "no stages", "nothing at all", "keep"],
)
def test_partial_results(make, words, names):
    result = make()
    page = render_report(result)
    assert words in page
    assert not any(text in page for text in (">None", "None<", ">nan", '"nan'))
    assert {name.lower() for name in figures(result)} == {name.lower() for name in names}
    assert bool(figure_images(result)) == bool(names)
    assert headline(result) in result._repr_html_()


def test_a_search_with_costs_shows_its_front():
    costs = {"lab": {"columns": ["<script>", "色相の値"], "cost": 5}, "cheap": {"columns": ["m*"], "cost": 1}}
    result = study(Chain([("search", make_stage("forward", k="best"))]), costs=costs, folds=0)
    assert "Score against cost: search (forward)" in render_report(result)


def test_an_importance_that_was_not_measured_is_not_drawn_as_zero(wide):
    never = wide.features[wide.features["selected"] & (wide.features["selection_frequency"] == 0)].head(2)
    measured = wide.features[wide.features["selection_frequency"] > 0].head(1)
    chart = figures(replace(wide, features=pd.concat([never, measured])))["importance"]
    assert [chart.values[chart.rows.index(name)] for name in never["feature"]] == ["n/a", "n/a"]
    assert sum(isinstance(mark, Box) for mark in chart.marks) == 1


def test_the_holdouts_interval_is_drawn(full):
    assert full.holdout_ci in [mark.x for mark in figures(full)["scores"].marks]


def test_the_size_curve_leads_the_figures(full):
    page, size = render_report(full), full.sizes.iloc[0]
    assert page.split('<figure aria-label="')[1].startswith("Score by number of features")
    assert figures(full)["sizes"].marks[-1].x == [len(full.selected)]
    assert f"<title>{size.score:.3f} with 1: {escape(size.features[0])}</title>" in page


def test_association_and_ratios_show_where_the_result_has_them(full):
    features = full.features.assign(association_p_adjusted=0.0123)
    terms = full.coefficients.assign(std_error=0.1, low=1.5, high=2.5, ratio=1.987)
    page = render_report(replace(full, features=features, coefficients=terms))
    assert 'data-title="Association p">0.012<' in page
    assert 'data-title="Odds ratio">1.987<' in page
    assert "so they are optimistic: the effects" in page
    assert "The coefficients are penalised" in page


def test_the_methods_paragraph_follows_the_run(full):
    config = {"seed": 7, "stages": {"embed": {"max_k": 9, "k": None}}, "model": {"C": 0.5}}
    text, references = methods_paragraph(replace(full, config=config))
    for words in (
        "seed 7",
        "the lasso (Tibshirani 1996) with max_k = 9, leaving",
        "C = 0.5",
        "outside the holdout",
        f"A holdout of {(full.predictions['fold'] < 0).sum()} rows was",
    ):
        assert words in text
    assert "unpenalised logistic" in methods_paragraph(replace(full, config={"model": {"C": np.inf}}))[0]
    assert [line.split()[0] for line in references] == ["Ambroise", "Holm", "Nogueira", "Tibshirani"]
    text, references = methods_paragraph(study(Chain([]), folds=0))
    assert text.endswith("Performance on new rows was not estimated.")
    assert not references


def test_every_cited_method_has_its_reference(full):
    stages = [{"label": name, "method": name, "n_out": 1} for name in STAGES]
    text, references = methods_paragraph(replace(full, stages=stages, test="refit"))
    assert len(re.findall(r" \d{4}\)", text)) == len(references) > 12


def test_a_wide_table_makes_a_small_page(wide):
    assert len(render_report(wide).encode()) < 600_000


def test_images_take_any_name_without_a_warning(full):
    images = figure_images(full)
    assert set(images) == {
        "scores.png",
        "importance.png",
        "null.png",
        *(f"{name}.svg" for name in figures(full)),
    }
    assert all(imread(BytesIO(image)).std() > 0.05 for name, image in images.items() if name.endswith(".png"))
    texts = {name: set(ElementTree.fromstring(images[f"{name}.svg"]).itertext()) for name in figures(full)}
    assert {"<script>", "色相の値", ODD_NAMES["alcohol"]} <= texts["importance"]
    assert set(figure_images(replace(full, folder=Path("sweep/3")))) == {f"{name}.svg" for name in texts}


def test_a_drawing_depends_on_no_earlier_one_and_on_no_setting_of_the_users(full, comparison):
    charts = [*figures(full).values(), *comparison_figures(comparison, comparison.groups[0])]
    svg.cache_clear()
    forwards = [svg(chart) for chart in charts]
    svg.cache_clear()
    with matplotlib.rc_context({"savefig.bbox": "tight", "lines.marker": "x", "text.usetex": True}):
        before = matplotlib.rcParams.copy()
        assert [svg(chart) for chart in reversed(charts)] == forwards[::-1]
        assert full.plot().png()
        assert dict.items(matplotlib.rcParams) == dict.items(before)


def test_long_names_are_wrapped_and_stay_distinct():
    start, end = "customer_lifetime_value_" * 3, "_over_the_last_twelve_months" * 2
    names = [
        start + "a",
        start + "b",
        start + "c" + end,
        start + "d" + end,
        "short",
        "mean_radius_of_the_nucleus_mm",
    ]
    labels = fitted(names, 24)
    assert len(set(labels)) == len(names)
    assert all(len(line) <= 24 for label in labels for line in label.split("\n"))
    assert labels[-2:] == ["short", "mean_radius_of_the_\nnucleus_mm"]


def test_chinese_names_are_not_boxes():
    if not shutil.which("fc-list") or not subprocess.check_output(["fc-list", ":lang=zh"]):
        pytest.skip("this machine has no Chinese font")
    images = {draw([Chart("", "", Axis(), [name], [], ["1"])]).png() for name in ("年龄", "收入")}
    assert len(images) == 2


def test_plot(full):
    assert len(full.plot().axes) == 4
    for name in figures(full):
        assert full.plot(name)._repr_png_().startswith(b"\x89PNG")
    assert ODD_NAMES["alcohol"] in [text.get_text() for text in full.plot("importance").texts]
    with pytest.raises(fspipe.UserError, match="Did you mean 'importance'"):
        full.plot("importances")


def test_the_notebook_summary_is_inert(full):
    summary = full._repr_html_()
    assert "&lt;script&gt;" in summary
    assert not any(tag in summary for tag in ("<script", "<style", "<b>"))


def test_importing_the_pages_loads_no_plotting_library():
    code = "import sys, fspipe.report.page, fspipe.report.notebook; sys.exit('matplotlib' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.parametrize(
    "values", [[0, 0], [0.5], [0.97, 0.9701], [-3e5, 4e9], [1e-12, 3e-12], [np.nan, np.inf], [1, 1 + 1e-13]]
)
def test_axes_hold_their_values_under_distinct_ticks(values):
    marks = [Dots([value], [0]) for value in values]
    axes = draw([Chart("", "", Axis(), ["row"], marks, ["1"])]).axes[0]
    low, high = axes.get_xlim()
    assert all(low < value < high for value in values if np.isfinite(value))
    ticks = {label.get_text(): label.get_position()[0] for label in axes.get_xticklabels()}
    assert 2 <= len(ticks) == len(axes.get_xticks())
    assert all(float(text.replace(",", "")) == pytest.approx(at, rel=1e-9) for text, at in ticks.items())


@pytest.fixture(scope="module")
def browser():
    api = pytest.importorskip("playwright.sync_api", reason="the browser tests need playwright")
    path = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if not path:
        pytest.skip("the browser tests need chromium on the PATH")
    with api.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture
def show(browser, tmp_path):
    """Opens HTML from a file. The test fails if the page logs anything, or asks for anything else."""
    file, trouble, pages = tmp_path / "page.html", [], []

    def open_page(html, width=1100, **options):
        file.write_text(html, encoding="utf-8")
        page = browser.new_page(viewport={"width": width, "height": 800}, offline=True, **options)
        page.set_default_timeout(20_000)
        for event in ("console", "pageerror", "dialog"):
            page.on(event, lambda what: trouble.append(str(what)))
        page.on("request", lambda request: request.url == file.as_uri() or trouble.append(request.url))
        page.goto(file.as_uri())
        pages.append(page)
        return page

    yield open_page
    for page in pages:
        page.close()
    assert not trouble


def live(page, noun):
    grid = page.locator(f".{noun}.live")
    grid.wait_for()
    return grid


def cells(grid, title):
    return grid.locator(f"td[data-title='{title}']").all_text_contents()


@pytest.mark.slow
@pytest.mark.parametrize("framed", [False, True], ids=["alone", "in a sandboxed frame"])
def test_search_and_sort(show, full, framed):
    html = render_report(full)
    if framed:
        frame = f'<meta charset="utf-8"><iframe sandbox="allow-scripts" width=1000 height=700 srcdoc="{escape(html)}">'
        html = frame + "</iframe>"
    page = show(html)
    grid = live(page.frame_locator("iframe") if framed else page, "features")
    assert sorted(cells(grid, "Feature")) == sorted(full.features["feature"])
    tested = full.features[full.features["selection_frequency"] > 0]
    for rising in (True, False):
        grid.get_by_role("button", name="Importance").click()
        expected = tested.sort_values("importance", ascending=rising)["feature"].tolist()
        assert cells(grid, "Feature")[: len(tested)] == expected
    for query, name in [("<SCRIPT>", "<script>"), ("色相", "色相の値")]:
        grid.get_by_role("searchbox").fill(query)
        assert cells(grid, "Feature")[0] == name  # the rest are features whose reasons name it
    grid.get_by_role("searchbox").fill("no such thing")
    assert grid.get_by_role("status").inner_text() == "No matching features."


@pytest.mark.slow
def test_every_one_of_20000_features_can_be_found(show, wide):
    grid = live(show(render_report(wide)), "features")
    assert grid.get_by_role("status").inner_text() == "Showing 25 of 20,000 features."
    grid.get_by_role("button", name="Show more").click()
    grid.get_by_role("button", name="Feature").click()
    assert cells(grid, "Feature") == wide.features["feature"].head(225).tolist()
    grid.get_by_role("searchbox").fill("gene_19999")
    assert cells(grid, "Reason") == [wide.features["reason"].iloc[-1]]


@pytest.mark.slow
def test_an_exact_name_is_found_first(show, wide):
    names = wide.features["feature"].replace(
        {"ENSG_expression_of_gene_777": "RAN", "ENSG_expression_of_gene_5": "RANBP"}
    )
    grid = live(
        show(render_report(replace(wide, features=wide.features.assign(feature=names, reason="rank")))),
        "features",
    )
    grid.get_by_role("searchbox").fill("ran")
    assert cells(grid, "Feature")[:2] == ["RAN", "RANBP"]


@pytest.mark.slow
def test_the_page_and_its_figures_follow_dark_mode_but_print_light(show, full):
    page = show(render_report(full), color_scheme="dark")
    colours = "['body', 'figure text'].map((part) => getComputedStyle(document.querySelector(part)))"
    colours = f"(([body, text]) => [body.backgroundColor, text.fill])({colours})"
    assert page.evaluate(colours) == ["rgb(19, 24, 30)", "rgb(163, 174, 186)"]
    page.emulate_media(media="print")
    assert page.evaluate(colours) == ["rgb(255, 255, 255)", "rgb(89, 100, 111)"]


@pytest.mark.slow
def test_the_verdict_stays_in_view_and_a_run_opens_its_report(show, comparison, tmp_path):
    results = [
        replace(result, folder=tmp_path / label, config={f"long_setting_{n}": label * 12 for n in range(12)})
        for label, result in list(comparison.results.items())[:3]
    ]
    page = show(render_comparison(compare(results)), width=1280)
    grid = live(page, "runs")
    assert grid.locator(".scroll").evaluate("(box) => box.scrollWidth <= box.clientWidth")
    target = grid.get_by_role("link", name="1").evaluate("(link) => link.href")
    assert target == (tmp_path / "1" / "report.html").as_uri()


@pytest.mark.slow
def test_the_page_reads_without_scripts(show, full):
    page = show(render_report(full), java_script_enabled=False)
    assert len(cells(page.locator(".features"), "Feature")) == 13
    assert page.locator("figure").count() == len(figures(full))


@pytest.mark.slow
def test_both_pages_fit_a_phone(show, full, comparison):
    for html in (render_report(full), render_comparison(comparison)):
        page = show(html, width=360)
        page.evaluate("document.querySelectorAll('details').forEach((part) => (part.open = true))")
        assert page.evaluate("document.documentElement.scrollWidth") == 360


@pytest.mark.slow
def test_the_comparison_in_a_browser(show, comparison):
    page = show(render_comparison(comparison))
    grid = live(page, "runs")
    assert page.locator("h1").inner_text().startswith(f"Run {comparison.recommended}: Keep")
    assert grid.locator(".marked td.name").inner_text() == comparison.recommended
    assert "<script>" in page.locator(".chips li").all_text_contents()
    assert page.locator("figure").count() == 4
    grid.get_by_role("button", name="screen.k").dblclick()
    assert cells(grid, "screen.k") == [str(k) for k in range(10, 0, -1)]
    grid.get_by_role("searchbox").fill("<b>")
    assert cells(grid, "screen.k") == ["9", "7", "5", "3", "1"]
