"""Events, durations and exposures as people write them."""

import numpy as np
import pandas as pd
import pytest

from fspipe import UserError
from fspipe.data.ingest import make_table
from fspipe.data.target_coding import alternatives, code_target

SEEN = np.arange(40) % 3 == 0
TIMES = np.arange(40.0)


def coded(no, yes, name="status", **settings):
    return code_target(
        pd.DataFrame({"months": TIMES, name: pd.Series(SEEN).map({False: no, True: yes})}), **settings
    )


@pytest.mark.parametrize(
    ("no", "yes"),
    [
        (0, 1), (0.0, 1.0), (1, 2), (False, True), ("alive", "dead"), ("0:LIVING", "1:DECEASED"), ("No", "Yes"),
        ("1:alive", "0:dead"), ("0:A", "1:B"), ("censored", "metastasis"),
        ("DiseaseFree", "Recurred/Progressed"),
    ],
)  # fmt: skip
def test_event_codings(no, yes):
    y, task = coded(no, yes)
    assert task.event == yes
    assert ((y > 0) == SEEN).all()
    assert np.abs(y) == pytest.approx(TIMES)


@pytest.mark.parametrize(
    ("no", "yes", "name"), [("a", "b", "status"), (1, 0, "censored"), (1, 0, "CNSR"), (3, 4, "s")]
)
def test_an_unclear_event_must_be_named(no, yes, name):
    with pytest.raises(UserError, match=r"not clear which value.*data\.positive"):
        coded(no, yes, name)
    assert ((coded(no, yes, name, positive=yes)[0] > 0) == SEEN).all()


def test_faults_name_their_cause():
    kinds = pd.DataFrame({"months": TIMES, "status": np.arange(40) % 3})
    with pytest.raises(UserError, match="3 values: 0, 1, 2"):
        code_target(kinds)
    assert (code_target(kinds, positive=2)[0] > 0).sum() == 13
    with pytest.raises(
        UserError, match=r"numbers of 0 or more, but 2 of the rows do not, the first with '-2\.0'"
    ):
        code_target(kinds.assign(months=TIMES - 2), positive=2)
    with pytest.raises(UserError, match="only 3 rows"):
        code_target(kinds.assign(status=TIMES < 3))
    with pytest.raises(UserError, match="is for the task survival"):
        code_target(kinds, "regression")
    with pytest.raises(UserError, match=r"data\.exposure should hold numbers above 0"):
        make_table(kinds, TIMES, exposure=TIMES)
    with pytest.raises(UserError, match="The count"):
        code_target(TIMES - 1, "count")


@pytest.mark.parametrize(
    ("duration", "event"),
    [
        ("time", "cens"),
        ("OS_MONTHS", "OS_STATUS"),
        ("time", "DEATH_EVENT"),
        ("futime", "fustat"),
        ("OS.time", "OS"),
    ],
)
def test_a_duration_and_its_event_stop_another_study(duration, event):
    frame = pd.DataFrame({"age": TIMES % 7, duration: TIMES + 0.5, event: SEEN.astype(int)})
    for target, task in ((duration, "regression"), (event, "classification")):
        with pytest.raises(UserError, match=f"data.target={duration} data.event={event}.*data.task={task}"):
            make_table(frame.drop(columns=target), frame[target])
        assert make_table(frame.drop(columns=target), frame[target], task=task).task.name == task


@pytest.mark.parametrize(
    ("duration", "event"), [("tenure", "Churn"), ("duration", "class"), ("age", "status")]
)
def test_other_pairs_do_not(duration, event):
    assert (
        make_table(pd.DataFrame({duration: TIMES}), pd.Series(SEEN, name=event)).task.name == "classification"
    )


def test_small_whole_numbers_stay_classes_and_the_alternatives_are_named():
    task = code_target(np.arange(60) % 6)[1]
    assert task.n_classes == 6
    assert "data.task=count" in alternatives(task)
    assert alternatives(code_target(np.arange(60) % 2)[1]) is None


def test_a_bare_unit_is_a_duration_beside_a_death_but_not_beside_a_status():
    X, y = pd.DataFrame({"months": np.arange(1.0, 41)}), pd.Series(np.arange(40) % 2)
    with pytest.raises(UserError, match=r"data\.target=months data\.event=died"):
        make_table(X, y.rename("died"))
    assert make_table(X, y.rename("status")).task.n_classes == 2
