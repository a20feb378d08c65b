"""Everything that `demur` exports explains its parameters, and its examples run."""

import doctest
import inspect
import re

import pytest

import demur
from demur.core.calibration.dials import Dials

ESTIMATORS = [name for name in demur.__all__ if hasattr(getattr(demur, name), "fit")]
# Users get a model from training or from a file, and an error takes only its message.
NOT_BUILT_BY_USERS = {"Model", "DemurError", "DependenceWarning"}


def public_methods(exported):
    """Return, by name, the public methods that a class has from demur and not from elsewhere."""
    if not inspect.isclass(exported):
        return {}
    return {
        name: method
        for name, method in inspect.getmembers(exported, inspect.isfunction)
        if not name.startswith("_") and method.__module__.startswith("demur.")
    }


def parameters_of(function):
    """Return the names of the parameters that a caller can pass by name."""
    return {
        name
        for name, parameter in inspect.signature(function).parameters.items()
        if name != "self" and parameter.kind is not parameter.VAR_KEYWORD
    }


def entries(documented, section):
    """Return the names that a section of a NumPy-style docstring lists with a description."""
    docstring = inspect.getdoc(documented) + "\n\n"
    body = re.search(rf"^{section}\n-+\n(.*?)\n\n", docstring, re.DOTALL | re.MULTILINE)
    headings = re.findall(r"^(\w[\w, ]*?)(?: :.*)?\n +\S", body[1], re.MULTILINE) if body else []
    return {name for heading in headings for name in heading.split(", ")}


def run_examples(name, documented, names):
    """Run the examples in a docstring, among `names`. Return those with the names that it made."""
    test = doctest.DocTestParser().get_doctest(inspect.getdoc(documented), names, name, None, 0)
    report = []
    result = doctest.DocTestRunner(verbose=False).run(test, out=report.append, clear_globs=False)
    assert not result.failed, "".join(report)
    return test.globs


@pytest.mark.parametrize("name", demur.__all__)
def test_the_examples_run(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exported = getattr(demur, name)
    assert ">>>" in exported.__doc__
    names = run_examples(name, exported, {})
    for method_name, method in public_methods(exported).items():
        assert method.__doc__, f"{name}.{method_name} has no docstring"
        run_examples(f"{name}.{method_name}", method, names)
    if name in ESTIMATORS:
        (fitted,) = {value for value in names.values() if isinstance(value, exported)}
        attributes = {key for key in vars(fitted) if key.endswith("_") and key[0] != "_"}
        assert attributes <= entries(exported, "Attributes")


@pytest.mark.parametrize("name", sorted(set(demur.__all__) - NOT_BUILT_BY_USERS))
def test_every_parameter_is_described(name):
    exported = getattr(demur, name)
    assert entries(exported, "Parameters") == parameters_of(exported)


@pytest.mark.parametrize("name", demur.__all__)
def test_every_parameter_of_a_method_for_users_is_described(name):
    for method_name, method in public_methods(getattr(demur, name)).items():
        docstring = inspect.getdoc(method) or ""
        if "Parameters\n---" in docstring:
            described = entries(method, "Parameters")
        elif ">>>" in docstring:  # a short one may describe them in its sentences
            described = set(re.findall(r"`(\w+)`", docstring))
        else:
            continue
        assert parameters_of(method) <= described, f"{name}.{method_name}"


@pytest.mark.parametrize("name", Dials.names())
def test_calibrate_describes_each_dial(name):
    assert name in entries(demur.Model.calibrate, "Parameters")
