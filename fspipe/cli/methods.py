"""fspipe methods: the registered methods, or one method's parameters."""

import argparse
from collections.abc import Sequence

from fspipe.cli.screen import heading, say, show_table
from fspipe.data.target import TASKS
from fspipe.models.catalog import MODELS
from fspipe.models.estimators import parameter_names
from fspipe.runtime.registry import load_plugin
from fspipe.stages.catalog import STAGES
from fspipe.stages.reference import by_kind, definition, markdown, own_parameters, shared_parameters


def main(args: Sequence[str]) -> None:
    parser = argparse.ArgumentParser("fspipe methods", description=__doc__)
    parser.add_argument("name", nargs="?")
    parser.add_argument("--plugin", action="append", default=[], help="a Python file or module to load first")
    parser.add_argument("--markdown", action="store_true", help="print the whole reference page")
    options = parser.parse_args(args)
    for plugin in options.plugin:
        load_plugin(plugin)
    if options.markdown:
        print(markdown(), end="")
    elif options.name in MODELS and options.name not in STAGES:
        _show_model(options.name)
    elif options.name:
        _show_one(options.name)
    else:
        for kind, names in by_kind().items():
            heading(kind)
            show_table(None, [(name, STAGES[name].suits or definition(STAGES[name])) for name in names])
        say(f"\nModels: {', '.join(MODELS)}, or any estimator by _target_.")
        say("For one method's parameters: fspipe methods NAME")


def _show_one(name: str) -> None:
    cls = STAGES.find(name, "fspipe methods")
    say(f"{name}: {cls.kind}, for {', '.join(cls.tasks if cls.uses_target else TASKS)}", "bold")
    say(f"\n{definition(cls)}\n")
    show_table(
        None, [(title, text) for title, text in {"Suits": cls.suits, "Cost": cls.complexity}.items() if text]
    )
    heading("Parameters")
    show_table(("name", "default", "meaning"), [*own_parameters(cls), *shared_parameters()])


def _show_model(name: str) -> None:
    for task in TASKS:
        cls = MODELS[name].estimator_class(task)
        if cls:
            say(f"{name}: a model. For {task} it is {cls.__name__}, with: {', '.join(parameter_names(cls))}")
