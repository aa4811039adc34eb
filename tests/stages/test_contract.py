"""Every registered method keeps the contract, without being listed here."""

import doctest
import sys

import pytest

from fspipe import Chain, make_stage
from fspipe.runtime.params import parameters
from fspipe.stages.catalog import STAGES
from fspipe.testing.contract import CHECKS

BUILT_IN = [name for name, cls in STAGES.items() if cls.__module__.startswith("fspipe.")]


@pytest.mark.parametrize("check", CHECKS, ids=lambda check: check.__name__)
@pytest.mark.parametrize("method", BUILT_IN)
def test_contract(method, check):
    check(make_stage(method))


@pytest.mark.parametrize("check", CHECKS, ids=lambda check: check.__name__)
def test_a_chain_keeps_the_contract(check):
    check(Chain([("clean", make_stage("variance")), ("screen", make_stage("anova", k=2))]))


@pytest.mark.parametrize("method", BUILT_IN)
def test_documented_with_a_working_example(method):
    cls = STAGES[method]
    assert cls.suits
    assert cls.complexity
    assert [name for name, parameter in parameters(cls).items() if not parameter.doc] == []
    example = doctest.DocTestParser().get_doctest(
        cls.__doc__, dict(vars(sys.modules[cls.__module__])), method, None, 0
    )
    outcome = doctest.DocTestRunner().run(example)
    assert outcome.attempted
    assert not outcome.failed
