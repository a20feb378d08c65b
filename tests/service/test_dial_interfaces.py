"""Every interface offers every dial, and reports on every rule."""

import inspect
import subprocess
import sys

import pytest

from demur import ICMClassifier, Model
from demur.core.calibration.dials import Dials
from demur.core.errors import OptionError
from tests.cli.conftest import demur  # noqa: F401
from tests.joining.conftest import api  # noqa: F401
from tests.promises.samples import small
from tests.samples import write_loans
from tests.signals.test_groups import NEW, TRUTH, VALUES, X

# ruff: noqa: F811

each_dial = pytest.mark.parametrize("dial", Dials.declared(), ids=Dials.names())


def setting(dial):
    """Return a value for the dial, and the option that gives the same on the command line."""
    flag = f"--{dial.name.replace('_', '-')}"
    if dial.form == "by_class":
        return {"bad": 0.25}, f"{flag} bad=0.25"
    return 0.25, f"{flag} 0.25"


@each_dial
def test_the_command_the_client_and_the_route_hand_each_dial_on(api, demur, monkeypatch, dial):
    received = []

    def calibrate(model, X, y, groups, ask, **dials):
        received.append(dials)
        return model

    monkeypatch.setattr(Model, "calibrate", calibrate)
    value, option = setting(dial)
    demur(f"calibrate loans {option}")
    api.calibrate("loans", **{dial.name: value})
    assert received == [{dial.name: value}] * 2


@each_dial
def test_train_hands_each_dial_on(demur, monkeypatch, dial):
    value, option = setting(dial)

    def train_model(data, plan):
        assert plan.dials == Dials(**{dial.name: value})
        raise OptionError("It arrived.")

    monkeypatch.setattr("demur.app.cli.summary.train_with_progress", train_model)
    write_loans()
    assert demur(f"train loans.csv {option}", fails=True).error == "Error: It arrived."


@each_dial
def test_python_offers_and_explains_each_dial(dial):
    assert f"{dial.name} : " in Model.calibrate.__doc__
    if dial.name != "ensemble_reject_rate":  # the estimator leaves the paper's dial to `calibrate`
        assert dial.name in inspect.signature(ICMClassifier).parameters


def test_a_new_dial_reaches_the_request_and_the_commands_by_itself():
    code = """
from dataclasses import dataclass
from demur.core.calibration import dials

@dataclass(frozen=True)
class Dials(dials.Dials):
    max_cost: float | None = dials._dial("number", "Certify at most this cost.")

dials.Dials = Dials

from typer.main import get_command
from demur.app.cli.main import cli
from demur.app.schemas.policy import Calibration

assert Calibration(max_cost=0.1).dials() == Dials(max_cost=0.1)
for name in ("train", "calibrate"):
    assert ["--max-cost"] in [option.opts for option in get_command(cli).commands[name].params]
"""
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_certificate_for_groups_is_printed_and_its_loss_is_reported(api, demur):
    api.push("tubes", small(reject_rate=0.2).fit(X, VALUES > 0, groups="tube"))
    NEW.assign(label=TRUTH > 0).to_csv("new.csv", index=False)
    promise = "at most 4% of accepted rows are wrong. Here a group counts as one row."
    out = demur("calibrate tubes --per tube --max-error 0.04 --rows new.csv").out
    assert promise in out and "With one decision for each tube: expected" in out
    assert "voided" not in out and promise in demur("models tubes").out
    certified = api.describe("tubes")
    assert list(certified["rules"]) == ["new", "known", "groups"]
    assert certified["certificate"] is None
    assert certified["rules"]["groups"]["certificate"] == certified["per_group"]["certificate"]

    for change in (
        api.calibrate("tubes", reject_rate=0.1, base=2),
        api.calibrate("tubes", reject_rate=0.1, per_group=True, base=2),
        api.set_policy("tubes", guard=False, base=2),
    ):
        assert change["certificate_voided"] and change["voided_rules"] == ["groups"]
    out = demur("calibrate tubes --reject-rate 0.1").out
    assert "no certificate for groups: the change voided it" in out and promise not in out
    assert api.calibrate("tubes", reject_rate=0.2)["certificate_voided"] is False


def test_the_monitor_prints_a_table_for_each_rule_that_has_decided(api, demur):
    api.push("tubes", small(reject_rate=0.2).fit(X, VALUES > 0, groups="tube"))
    api.predict("tubes", NEW[:20])
    assert "for groups" not in demur("monitor tubes").out
    api.predict("tubes", NEW[:20], per="tube")
    api.log("tubes", enabled=True)
    api.predict("tubes", NEW[:20])
    out = demur("monitor tubes").out
    assert "for groups" in out and out.count("found (95% range)") == 2
