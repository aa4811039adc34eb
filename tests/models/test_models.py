from dataclasses import replace

import pytest
from sklearn.datasets import load_wine
from sklearn.neighbors import KNeighborsClassifier

from fspipe import Context, UserError, make_stage
from fspipe.data.ingest import make_table
from fspipe.data.target import Classification
from fspipe.models.model import resolve_model
from fspipe.scorers.engines import find_engine

WINE = make_table(*load_wine(return_X_y=True))


def test_a_context_takes_keywords_and_a_copy_reads_nothing():
    run = replace(Context(model="knn", metric="accuracy"), seed=1)
    assert not run.used
    assert (run.model_for(None, WINE).name, run.metric, run.seed) == ("knn", "accuracy", 1)
    assert replace(run, model="lda").model_for(None, WINE).name == "lda"


@pytest.mark.parametrize("model", [{"name": "knn", "p": 1, "n_neighbors": 9}, KNeighborsClassifier(9, p=1)])
def test_settings_without_a_name_adjust_the_runs_model(model):
    run, own = Context(model), {"n_neighbors": 3}
    for _ in range(2):  # the second is remembered, and must still count as reading the run's model
        run = replace(run, used=set())
        params = run.model_for(own, WINE).params
        assert (params["n_neighbors"], params["p"], run.used) == (3, 1, {"model"})
    assert run.model_for(None, WINE).params["n_neighbors"] == 9
    with pytest.raises(UserError, match="'C'"):
        run.model_for({"C": 2}, WINE)


def test_settings_without_a_name_adjust_a_methods_own_default_model():
    assert make_stage("prune", model={"C": 2}).model == {"name": "penalised_linear", "C": 2}


def test_a_target_that_is_a_module_is_refused():
    with pytest.raises(UserError, match="is not a class"):
        Context({"_target_": "sklearn.svm"}).model_for(None, WINE)


@pytest.mark.parametrize("name", ["ridge", "logistic", "penalised_linear", "knn", "naive_bayes", "lda"])
def test_the_installed_defaults_still_get_a_fast_scorer(name):
    assert find_engine(resolve_model(name, Classification((0, 1)), 0))[1] == ""
