"""True outcomes and audits' verdicts, as they join their decisions and the monitor's counts.

A change takes back what the decision counted for before, so the counts never depend on the order
in which outcomes came, on how often, or on what was corrected.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
import sqlalchemy as sa

from demur.app.errors import ConflictError
from demur.app.registry import decision_logs, decisions, tallies
from demur.app.registry import tables as t
from demur.app.registry.bulk import select_many, taking_turns
from demur.app.registry.database import Database
from demur.app.registry.decisions import DecisionId, VersionMetadata
from demur.core.analysis.paired import is_rejection
from demur.core.arrays import Flags, Floats, Ints
from demur.core.data import cells
from demur.core.errors import InputError
from demur.core.tasks.target import Label, Target

_CHUNK = 500  # outcomes in one transaction
_LISTED = 100
# In the target's variances. A slip such as 1e30 would leave rounding errors behind when corrected.
_LARGEST_SQUARE = 1e6
_READ = ("number", "token", "at", "answer", "lower", "upper", "reason", "outcome", "verdict")
_d = t.decisions.c

_Columns = dict[str, Floats]


class Outcome(NamedTuple):
    decision_id: str | None
    key: str | None
    label: Label | None


def encode_label(label: Label, target: Target) -> float:
    """The value, or the class's position."""
    if target.regression:
        number = cells.as_number(label)
        if number is None or not abs(number) < 1e100:
            raise InputError(f"The label must be a number, not {cells.quoted(label)}.")
        return number
    if (position := target.find(label)) is None:
        raise InputError(f"The label must be one of {target.listed}, not {cells.quoted(label)}.")
    return position


def targets_of(connection: sa.Connection, model: str) -> dict[int, Target]:
    """Of the versions that have logged decisions, oldest first."""
    if not (versions := decisions.versions_of(connection, model)):
        raise ConflictError(
            f"{model!r} has logged no decisions to give outcomes to. A prediction is logged after "
            f"`demur log on {model}`."
        )
    return {version: about.target for version, about in versions.items()}


def record(database: Database, model: str, given: Sequence[Outcome]) -> dict[str, Any]:
    """A bad label refuses them all. Of two for one decision, the later counts."""
    with database.reading() as connection:
        targets = targets_of(connection, model)
    labelled = [(row, one) for row, one in enumerate(given, 1) if one.label is not None]
    by_key = _latest(database, model, [o.key for _, o in labelled if o.key and not o.decision_id])
    labels: dict[int, dict[DecisionId, float]] = defaultdict(dict)
    found = []
    for row, (text, key, label) in labelled:
        which = DecisionId.parse(text) if text else by_key.get(key or "")
        found.append(which)
        if which and which.version in targets and label is not None:
            try:
                labels[which.version][which] = encode_label(label, targets[which.version])
            except InputError as error:
                raise InputError(f"Outcome {row}: {error} None was recorded.") from None
    effects: dict[DecisionId | None, str] = {}
    for version, own in labels.items():
        ordered = sorted(own, key=lambda one: one.number)
        for start in range(0, len(ordered), _CHUNK):
            with taking_turns(database) as connection:
                chunk = {one: own[one] for one in ordered[start : start + _CHUNK]}
                effects.update(apply(connection, model, version, "outcome", chunk).items())
    pairs = zip(labelled, found, strict=True)
    unknown = [one.decision_id or one.key for (_, one), which in pairs if which not in effects]
    counts = Counter(effects.values())
    return {
        "model": model,
        **{effect: counts[effect] for effect in ("recorded", "corrected", "unchanged")},
        "repeated": len(labelled) - len(unknown) - len(effects),
        "without_label": len(given) - len(labelled),
        "unknown": len(unknown),
        "unknown_ids": unknown[:_LISTED],
    }


def _latest(database: Database, model: str, keys: list[str]) -> dict[str, DecisionId]:
    """A row that was sent twice has one outcome, which must not count twice."""
    query = sa.select(_d.at, _d.number, _d.version, _d.token, _d.key).where(_d.model == model)
    distinct, found = list(dict.fromkeys(keys)), {}
    for start in range(0, len(distinct), _CHUNK):
        with database.reading() as connection:
            rows = select_many(connection, query, _d.key, distinct[start : start + _CHUNK])
            for _, number, version, token, key in sorted(map(tuple, rows)):
                found[key] = DecisionId(token, version, number)
    return found


def apply(
    connection: sa.Connection,
    model: str,
    version: int,
    column: Literal["outcome", "verdict"],
    labels: Mapping[DecisionId, float],
) -> dict[DecisionId, str]:
    """What became of each label whose decision is held."""
    logged = decision_logs.lock_version(connection, model, version)
    query = sa.select(*(_d[name] for name in _READ)).where(
        _d.model == model,
        _d.version == version,
        _d.at > decision_logs.settings_of(connection, model).cutoff,
    )
    effects, changed, new = {}, [], []
    for row in select_many(connection, query, _d.number, [one.number for one in labels]):
        if (which := DecisionId(row.token, version, row.number)) in labels:
            before, after = getattr(row, column), labels[which]
            effects[which] = "unchanged" if before == after else "corrected"
            if before is None:
                effects[which] = "recorded"
            if before != after:
                changed.append(tuple(row))
                new.append((row.number, float(after)))
    if logged and changed:
        decisions.update_each(connection, model, version, [column], new)
        old = dict(zip(_READ, np.array(changed, np.float64).T, strict=True))
        now = old | {column: np.array([label for _, label in new], np.float64)}
        _recount(connection, model, version, VersionMetadata(**logged.about), old, now)
    return effects


def _recount(
    connection: sa.Connection,
    model: str,
    version: int,
    about: VersionMetadata,
    old: _Columns,
    now: _Columns,
) -> None:
    hours, numbers = (old["at"] // tallies.HOUR).astype(np.int64), old["number"].astype(np.int64)
    tested = {tallies.ERROR, tallies.AUDIT, tallies.OUTSIDE, *map(tallies.miss, about.certified)}
    sums: tallies.Tallies = {}
    steps: dict[str, list[tuple[Ints, Floats]]] = defaultdict(list)
    for sign, columns in ((-1, old), (1, now)):
        for figure, among, losses in _losses(about, columns):
            for hour in np.unique(hours[among]).tolist():
                own = losses[among & (hours == hour)].astype(np.float64)
                more = tallies.Tally(
                    sign * len(own), sign * float(own.sum()), sign * float(own @ own)
                )
                tallies.count_into(sums, hour, figure, more)
            if figure in tested and among.any():
                largest = 1 if figure == tallies.OUTSIDE else about.largest_loss
                bounded = np.minimum(losses[among] / largest, 1)
                counts = sign * np.stack([np.ones_like(bounded), bounded], axis=1)
                steps[figure].append((numbers[among], counts))
    tallies.add(connection, model, version, sums)
    for figure, parts in steps.items():
        joined = map(np.concatenate, zip(*parts, strict=True))
        tallies.add_to_sequence(connection, model, version, figure, *joined)


def _losses(about: VersionMetadata, columns: _Columns) -> Iterator[tuple[str, Flags, Floats]]:
    """For each figure: which decisions count, and their losses. An outcome overrules a verdict."""
    answer, outcome, verdict = columns["answer"], columns["outcome"], columns["verdict"]
    accepted, label = (
        ~is_rejection(columns["reason"]),
        np.where(np.isnan(outcome), verdict, outcome),
    )
    if about.classes:
        loss = (answer != label).astype(np.float64)
        # Audits leave out the rejected rows, so they would overstate a class's share of misses.
        for position in np.unique(outcome[~np.isnan(outcome)]):
            yield tallies.miss(int(position)), outcome == position, loss * accepted
    else:
        loss = np.square(np.fmin(np.abs(answer - label) / about.spread, _LARGEST_SQUARE**0.5))
        outside = (outcome < columns["lower"]) | (outcome > columns["upper"])
        yield tallies.OUTSIDE, ~np.isnan(outcome + columns["lower"]), outside.astype(np.float64)
    yield tallies.OUTCOME, ~np.isnan(label), np.zeros(len(label))
    yield tallies.ERROR, accepted & ~np.isnan(label), loss
    yield tallies.AUDIT, ~np.isnan(verdict), loss
