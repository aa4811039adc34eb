import pytest

from fspipe import UserError
from fspipe.config.documents import options
from fspipe.config.source import Source

STUDY = """
data: {path: table.csv, target: y}
model: {name: knn, n_neighbors: 7}
stages:
  screen: {method: anova, k: 5, max_p: 0.1}
  search: {method: forward, floating: true, k: auto}
"""


@pytest.fixture
def job(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "elsewhere").mkdir()

    def compose(*overrides, text=STUDY):
        (tmp_path / "elsewhere" / "config.yml").write_text(text, encoding="utf-8")
        source = Source.read("elsewhere/config.yml", overrides)
        return source.job(source.overrides)

    return compose


def labels(job):
    return [label for label, _ in job.settings.chain().stages]


def test_a_files_stages_replace_the_default_pipeline(job):
    assert labels(job()) == ["screen", "search"]
    assert labels(job(text="data: wine"))[0] == "clean"


def test_stages_can_be_dropped_added_and_ordered(job):
    assert labels(job("stages.screen=null", "stages.extra.method=rfe")) == ["search", "extra"]
    assert labels(job("order=[search,screen]")) == ["search", "screen"]
    assert labels(job("stages.only.method=lasso", "pipeline=none")) == ["only"]
    assert labels(job("~stages.search", "+stages.screen.k=2")) == ["screen"]


def test_a_group_on_the_command_line_replaces_the_files_node(job):
    settings = job("model.C=2", "model=logistic", "data=iris", "pipeline=fast").settings
    assert settings.model == {"name": "logistic", "C": 2}
    assert (settings.data.name, settings.data.path, settings.data.target) == ("iris", None, None)
    assert settings.stages == job("pipeline=fast", text="data: wine").settings.stages


def test_changing_a_method_or_model_drops_what_no_longer_applies(job):
    changed = job("stages.screen.method=mutual_info", "stages.search.method=anova", "model.name=lda")
    assert changed.settings.stages == {
        "screen": {"method": "mutual_info", "k": 5},
        "search": {"method": "anova"},
    }
    assert changed.settings.model == {"name": "lda"}
    assert "stages.search: dropped floating, k, which anova does not take." in changed.notes


def test_a_parameter_that_was_never_valid_is_still_an_error(job):
    with pytest.raises(UserError, match="flaoting"):
        job("stages.search.method=rfe", text=STUDY.replace("floating", "flaoting"))


def test_paths_are_relative_to_where_they_were_written(job, tmp_path):
    assert job().settings.data.path == str(tmp_path / "elsewhere" / "table.csv")
    assert job("data.path=other.csv").settings.data.path == str(tmp_path / "other.csv")


@pytest.mark.parametrize("name", ["Price (USD)", "größe", "a=b", "#1 & #2", "it's", "50%;", "面积"])
def test_odd_names_need_no_quoting(job, name):
    data = job(f"data.target={name}", f"data.drop=[id,{name}]", f"data.path={name}.csv").settings.data
    assert (data.target, data.drop) == (name, ["id", name])
    assert data.path.endswith(f"/{name}.csv")


def test_interpolation_and_included_files(job, tmp_path, monkeypatch):
    monkeypatch.setenv("TABLES", str(tmp_path))
    (tmp_path / "elsewhere" / "base.yaml").write_text(
        "data: {path: '${oc.env:TABLES}/t.csv', target: y}\nseed: 4"
    )
    text = "defaults: [base, {model: knn}, {pipeline: none}, _self_]\nmodel: {n_neighbors: '${seed}'}"
    settings = job(text=text).settings
    assert settings.data.path == str(tmp_path / "t.csv")
    assert (settings.model, settings.stages) == ({"name": "knn", "n_neighbors": 4}, {})


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("sead=1", "sead: there is no such setting. Did you mean 'seed'"),
        ("folds=3", "Did you mean 'evaluation.folds'"),
        ("evaluation.fold=3", "Did you mean 'folds'"),
        ("data.targt=y", "Did you mean 'target'"),
        ("evaluation.repeats=many", "evaluation.repeats: should be a valid integer.*'many'"),
        (
            "stages.screen.method=anvoa",
            "stages.screen.method: there is no method 'anvoa'. Did you mean 'anova'",
        ),
        ("stages.screen.kk=3", "stages.screen: there is no parameter 'kk'. Did you mean 'k'"),
        ("stages.screen.k=0", "stages.screen.k: should be greater than or equal to 1, but it is 0"),
        ("stages.sreen.k=3", "stages.sreen: there is no such stage. Did you mean 'screen'"),
        ("stages.serch=null", "Did you mean 'search'"),
        ("significance=none", "significance.test"),
        ("plugins=5", "plugins: should be a valid list"),
        ("stages.search.folds=1", "stages.search.folds should be a count of 2 or more"),
        ("pipeline=fats", "Did you mean 'fast'"),
        ("order=[serch]", "Did you mean 'search'"),
        ("data=table.csv", "use data.path=table.csv"),
    ],
)
def test_mistakes_are_named(job, override, message):
    with pytest.raises(UserError, match=message):
        job(override)


def test_a_label_cannot_leave_the_run_folder(job):
    with pytest.raises(UserError, match="cannot be a label"):
        job(text="data: wine\nstages: {../x: {method: anova}}")


@pytest.mark.parametrize(
    "choice",
    [f"{group}={name}" for group in ("data", "model", "pipeline", "experiment") for name in options(group)],
)
def test_every_preset_is_valid(job, choice):
    assert job(choice, text="data: wine").settings.data.name


def test_an_appended_stage_joins_the_files_order(job):
    assert labels(job("stages.extra.method=rfe", text=STUDY + "order: [search]")) == ["search", "extra"]


def test_an_empty_stages_heading_changes_nothing(job):
    assert labels(job(text="data: wine\nstages:\n")) == labels(job(text="data: wine"))


def test_changing_a_model_drops_the_stale_part_of_its_grid(job):
    text = "data: wine\nmodel: {name: logistic, tune: {C: [1, 2]}}"
    assert job("model.name=tree", "model.tune={max_depth:[1,2]}", text=text).settings.model["tune"] == {
        "max_depth": [1, 2]
    }


def test_paths_in_an_included_file_are_relative_to_that_file(job, tmp_path):
    (tmp_path / "base.yaml").write_text("data: {path: t.csv, target: y}")
    assert job(text="defaults: [../base]").settings.data.path == str(tmp_path / "t.csv")
