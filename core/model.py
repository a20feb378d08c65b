"""The model as users see it: a predictor and its rules. It never changes."""

import os
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import Any

import numpy as np

from demur.core.arrays import Array, Floats, Ints
from demur.core.attribution.entries import Entry, entries_of
from demur.core.attribution.weighing import Weigher
from demur.core.calibration import membership
from demur.core.calibration.admission import Effect, admit, effect_of
from demur.core.calibration.calibrate import calibrate_groups, calibrate_rows
from demur.core.calibration.dials import Dials, documents_dials
from demur.core.calibration.group_rule import derive_group_rule, rules_from
from demur.core.calibration.policy_fields import change_policy
from demur.core.data.encoding import encode
from demur.core.data.groups import first_rows, group_codes
from demur.core.data.histograms import Histograms
from demur.core.data.rows import Rows
from demur.core.data.schema import MAX_COLUMNS, Schema
from demur.core.data.validation import whole
from demur.core.datasets.dependence import Dependence
from demur.core.datasets.labelled_rows import columns_by, named_groups, read_labelled_rows
from demur.core.datasets.monotonic import Monotonic
from demur.core.datasets.weights import row_weights
from demur.core.deciding.answers import Answers
from demur.core.deciding.cascade import work_saved
from demur.core.deciding.cases import Cases
from demur.core.deciding.certificate import Certificate
from demur.core.deciding.decider import Decider
from demur.core.deciding.policy import Policy, Strategy
from demur.core.deciding.pooling import pool_answers, pool_cases
from demur.core.deciding.quality import Quality
from demur.core.deciding.rule import GROUPS, Rule, Rules, row_rule_of, row_rules_of
from demur.core.encoders.encoder import Encoder
from demur.core.ensembles.base import AskRemote, Ensemble, check_ensemble_name
from demur.core.errors import InputError, OptionError
from demur.core.evaluation import evaluate
from demur.core.files import write_whole
from demur.core.guard.guard import Guard
from demur.core.guard.texts import name_text_faults
from demur.core.predictor import Predictor
from demur.core.records import Record, require, to_bytes
from demur.core.router import Router
from demur.core.scorer import Scorer
from demur.core.tasks import Classification, Target
from demur.core.tasks.decision import Decision


@dataclass(frozen=True, eq=False, repr=False)
class Model(Record):
    """Trained ensembles, and the rules by which they answer a row or reject it.

    You get a model from a fitted estimator's `model_`, from `load` or from `from_sklearn`. It never
    changes: `calibrate`, `add`, `remove` and `with_policy` each return a new one.

    Attributes
    ----------
    rules : dict of str to Rule
        Its rules by name, each with a `policy`, its expected `quality` and any `certificate`. There
        is one for each situation that a row can be in: "known", "later" or "new".
    policy, quality, certificate
        Those of the most cautious situation.
    per_group : Rule
        The rule under which whole groups of rows are decided.
    ensembles : dict of str to Ensemble
        Its ensembles by name. `policy.order` has their ranks.
    dependence : Dependence
        What tied the training rows together, and so which new rows the figures are for.
    monotonic : Monotonic or None
        The columns whose `effects` on the answer go one way only.
    digest : str
        A hash of its content.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from demur import ICMClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> model = ICMClassifier(random_state=0).fit(X, y).model_
    >>> list(model.rules)
    ['known']
    >>> model.decide([[5.0, 3.4, 1.5, 0.2], [500, 340, 150, 20]]).reason.tolist()
    [None, 'unfamiliar']
    >>> model.calibrate(reject_rate=0.3).quality.reject_rate > model.quality.reject_rate
    True
    """

    predictor: Predictor
    rules: dict[str, Rule]

    @classmethod
    def of(cls, predictor: Predictor, *row_rules: Rule) -> "Model":
        """Return a model with these rules for rows, and the rule for groups that follows."""
        return cls(predictor, rules_from(predictor, row_rules))

    def __repr__(self) -> str:
        facts = [
            f"{len(self.schema.input_names)} columns",
            f"predicts {self.target.listed}",
            f"{self.policy.strategy} over {', '.join(self.policy.order)}",
            *self.dependence.ties,
        ]
        return f"<demur model: {'; '.join(facts)}>"

    def decide(
        self, X: Any, *, groups: Any = None, n_jobs: int | None = -1, ask: AskRemote | None = None
    ) -> Decision:
        """Answer or reject each row, or each group of rows.

        Parameters
        ----------
        X : array, data frame, or list of lists or dicts
            The rows. Columns are matched by name if training had names, and otherwise by position.
        groups : array of shape (n_rows,) or str, optional
            Each row's group, or the name of the column that has it. Each group then gets one
            decision, in the order in which the groups first appear.
        n_jobs : int, default=-1
            The number of threads for many rows. -1 uses every core.
        ask : callable, optional
            The means of reaching remote ensembles, which the service provides. Groups are decided
            without them.

        Returns
        -------
        Decision
            The answers, with `rejected` and its `reason`, the `winner`, its `variance` and `conf`.

        Examples
        --------
        >>> decision = model.decide(X[:3])
        >>> decision.label[~decision.rejected].tolist()
        [0, 0, 0]
        """
        rows = encode(self.schema, X)
        if groups is None:
            answers = self.answers(rows, ask, n_jobs, lazy=True)
        else:
            groups = named_groups(self.schema, X, rows, groups)
            answers = self.answers_to_pool(rows, n_jobs)
        _, decision = self.decide_answers(answers, groups)
        if rows.unseen is not None:
            decision.unknown_categories = rows.unknown_categories(self.schema)
        return decision

    def predict(self, X: Any) -> Array:
        """Return the best guess for each row of `X`, unmarked even if the row is rejected.

        Examples
        --------
        >>> model.predict(X[:3]).tolist()
        [0, 0, 0]
        """
        return self.target.decode(self.target.outcomes_of(self.decide(X)))

    def predict_proba(self, X: Any) -> Floats:
        """Return the probabilities of each row of `X`, as [rows, classes] like `classes_`.

        Examples
        --------
        >>> model.predict_proba(X[:2]).shape
        (2, 3)
        """
        if not isinstance(self.target, Classification):
            raise OptionError("A regression model has no probabilities: use predict or decide.")
        return np.ascontiguousarray(self.decide(X).probabilities)

    def explain(
        self, X: Any, top: int = 3, *, n_jobs: int | None = -1, ask: AskRemote | None = None
    ) -> list[list[Entry]]:
        """Return the columns that weighed most in each row's answer, the strongest first.

        A column's `effect` is the label's probability, or the predicted value, minus what that
        would be if the column were typical. A column with no effect is not listed.

        Parameters
        ----------
        X : array, data frame, or list of lists or dicts
            The rows.
        top : int, default=3
            The most columns to give for a row.
        n_jobs, ask
            As for `decide`. A row that a remote ensemble answers gets an empty list.

        Returns
        -------
        list of list of dict
            For each row, dicts with the `column`, its `value`, its `typical` value and its
            `effect`. Free text also has its strongest `words`. A stretch of a signal has the
            samples `first` and `last` in place of a column.

        Examples
        --------
        >>> (strongest,) = model.explain(X[:1], top=1)[0]
        >>> list(strongest)
        ['column', 'value', 'typical', 'effect']
        """
        top = whole("top", top, MAX_COLUMNS)
        rows = encode(self.schema, X)
        decision = self.decide(rows, n_jobs=n_jobs, ask=ask)
        return self.explain_decision(rows, decision, np.arange(len(rows)), top, n_jobs)

    def evaluate(
        self,
        X: Any,
        y: Any = None,
        *,
        groups: Any = None,
        by: Any = None,
        per_group: bool = False,
        sample_weight: Any = None,
        ask: AskRemote | None = None,
    ) -> Quality:
        """Measure the model on some rows.

        Parameters
        ----------
        X : array, data frame, or list of lists or dicts
            The rows, which should be new to the model.
        y : array of shape (n_rows,), optional
            Their labels. Without them, only the rejections are measured.
        groups : array of shape (n_rows,) or str, optional
            Each row's group, or the column that has it. By default it is the one that training
            went by. Groups widen the figures' ranges.
        by : str, list of str, array or dict of arrays, optional
            Columns, or values, for each of whose values the figures are given in `slices`.
        per_group : bool, default=False
            Measure one decision for each group, in place of one for each row.
        sample_weight : array of shape (n_rows,), optional
            Each row's weight, for the figures in `weighted`. The others count each row once.
            Rows of weight 0 are left out, as in training.
        ask : callable, optional
            The means of reaching remote ensembles, which the service provides.

        Returns
        -------
        Quality
            The figures. Its `warnings` say where the rows contradict what the model promised.

        Examples
        --------
        >>> quality = model.evaluate(X, y)
        >>> quality.rows
        150
        >>> print(quality.warnings[0])  # doctest: +ELLIPSIS
        About 100% of these rows, or their groups, were trained on, so ...
        """
        labelled = read_labelled_rows(self.schema, self.target, self.dependence, X, y, groups)
        columns = {} if by is None else columns_by(self.schema, X, labelled.rows, by)
        if per_group and labelled.groups is None:
            raise InputError("per_group needs the rows' groups: give groups.")
        weights = None
        if sample_weight is not None:
            if per_group:
                raise OptionError("Weights are for single rows, and not for decisions on groups.")
            weights = row_weights(sample_weight, len(labelled)).astype(np.float64)
            columns = {name: list(compress(values, weights)) for name, values in columns.items()}
            labelled, weights = labelled.take(weights > 0), weights[weights > 0]
        if labelled.groups is None or not per_group:
            answers = self.answers(labelled.rows, ask, -1)
            cases = Cases(answers, labelled.y, labelled.clusters, weights)
            rules: Rules = {rule.name: rule for rule in self.row_rules}
            return evaluate(self.predictor, rules, self._decide_rows, labelled, cases, columns)
        codes = group_codes(labelled.groups)
        rows = Cases(self.answers_to_pool(labelled.rows, -1), labelled.y, labelled.clusters)
        cases = pool_cases(rows, codes, self.policy, self.ensembles, self.target)
        firsts = first_rows(codes)
        columns = {name: [values[row] for row in firsts] for name, values in columns.items()}
        rules = {GROUPS: self.per_group}
        return evaluate(self.predictor, rules, self.decider(GROUPS), labelled, cases, columns)

    @documents_dials
    def calibrate(
        self,
        X: Any = None,
        y: Any = None,
        *,
        strategy: Strategy | None = None,
        groups: Any = None,
        independent: bool = False,
        fresh: bool = False,
        per_group: bool = False,
        ask: AskRemote | None = None,
        **dials: Any,
    ) -> "Model":
        """Return a new model with a dial turned.

        Parameters
        ----------
        X, y : optional
            Rows that are new to the model, and their labels. A certificate needs both. A reject
            rate is set on the stored out-of-bag answers if there are no rows.
        {dials}
        strategy : {"cra", "wta", "weighted"}, optional
            Change how the answer is chosen among the ensembles that accept a row.
        groups : array of shape (n_rows,) or str, optional
            Each row's group, or the column that has it. By default it is the one that training
            went by.
        independent : bool, default=False
            Say that nothing ties the rows, to each other or to the training rows.
        fresh : bool, default=False
            Say that no ensemble was trained on the rows, whatever it seems.
        per_group : bool, default=False
            Turn the dial of the rule for groups, and leave that for rows alone.
        ask : callable, optional
            The means of reaching remote ensembles, which the service provides.

        Raises
        ------
        CertificateError
            If the rows cannot show what was asked for. It says what they could show.

        Examples
        --------
        >>> model.calibrate(reject_rate=0.25).reject_rate
        0.25
        """
        settings = Dials(**dials)
        labelled = self.predictor.read_labelled(X, y, groups, independent, fresh)
        if not per_group:
            rules = calibrate_rows(self.predictor, self.rules, settings, labelled, strategy, ask)
        elif strategy or settings.ensemble_reject_rate is not None:
            raise OptionError("per_group goes with reject_rate, max_error and max_miss.")
        else:
            rules = calibrate_groups(self.predictor, self.rules, settings, labelled)
        return replace(self, rules=rules)

    def with_policy(self, **fields: Any) -> "Model":
        """Return a new model with some of the policy's fields changed. It voids any certificate.

        Parameters
        ----------
        **fields
            Any of `order`, `thresholds`, `floor`, `strategy`, `costs`, `class_weights`, `ultimate`,
            `guard`, `priors` and `temperature`, as `Policy` describes them. `thresholds` and
            `priors` change only the ensembles that they name.

        Examples
        --------
        >>> model.with_policy(costs={2: 5}).policy.costs
        {'2': 5.0}
        """
        changed = [change_policy(self.predictor, rule, fields) for rule in self.row_rules]
        return Model.of(self.predictor, *changed)

    def add(
        self, name: str, ensemble: Any, X: Any = None, y: Any = None, **options: Any
    ) -> "Model":
        """Return a new model that another ensemble has joined. The others stay as they are.

        Parameters
        ----------
        name : str
            What to call it. An ensemble of that name is replaced.
        ensemble : fitted demur estimator or Model
            The newcomer, which may read any of the model's columns. Of a model with several
            ensembles, its committee joins.
        X, y : optional
            Rows that no ensemble was trained on, and their labels. On them the newcomer earns the
            rows on which it is as reliable as the model.
        rank : int, optional
            Its rank, from 1. By default it comes last, or takes the place of the one it replaces.
        ensemble_reject_rate : float, optional
            The share that it rejects by its own CONF, in place of an earned threshold.
        groups, fresh, ask
            As for `calibrate`.

        Examples
        --------
        >>> from demur import EnsembleClassifier
        >>> forest = EnsembleClassifier(solver="trees", random_state=0).fit(X, y)
        >>> model.add("forest", forest).policy.order[-1]
        'forest'
        """
        model, _ = self.add_with_effect(name, ensemble, X, y, **options)
        return model

    def add_with_effect(
        self,
        name: str,
        ensemble: Any,
        X: Any = None,
        y: Any = None,
        *,
        rank: int | None = None,
        ensemble_reject_rate: float | None = None,
        groups: Any = None,
        fresh: bool = False,
        ask: AskRemote | None = None,
    ) -> tuple["Model", Effect]:
        """Do as `add`, and also return the figures on the labelled rows before and after."""
        newcomer = _as_newcomer(name, ensemble)
        predictor, joined = membership.insert(self.predictor, self.row_rules, newcomer, rank)
        rules: Rules = {rule.name: rule for rule in joined}
        labelled = predictor.read_labelled(X, y, groups, fresh=fresh)
        admission = admit(predictor, rules, name, labelled, ensemble_reject_rate, ask)
        effect = effect_of(admission, name, self.predictor, self.rules, ask)
        return Model.of(admission.predictor, *admission.rules.values()), effect

    def remove(self, name: str) -> "Model":
        """Return a new model without the ensemble `name`. The others keep their thresholds.

        Examples
        --------
        >>> "committee" in model.remove("committee").policy.order
        False
        """
        predictor, rules = membership.remove(self.predictor, self.row_rules, name)
        return Model.of(predictor, *rules)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to a `.demur` file at `path`, whole or not at all. `load` reads it.

        Examples
        --------
        >>> model.save("iris.demur")
        """
        with write_whole(path) as draft:
            draft.write_bytes(to_bytes(self))

    def answers(
        self, rows: Rows, ask: AskRemote | None = None, n_jobs: int | None = 1, lazy: bool = False
    ) -> Answers:
        """Return what each ensemble says about encoded rows, in the order of `policy`.

        Each row is answered by the ensembles for its situation. If `lazy`, each ensemble is
        computed only for the rows that reach it.
        """
        return (self._router or self.scorer).answers(rows, ask, n_jobs, lazy)

    def answers_to_pool(self, rows: Rows, n_jobs: int | None = 1) -> Answers:
        """Return the answers that groups are decided from, which are the most cautious rule's."""
        return self.scorer.local(rows, n_jobs)

    def decide_answers(
        self, answers: Answers, groups: Array | None = None
    ) -> tuple[Answers, Decision]:
        """Decide rows from their answers, after pooling them if each row's group is given.

        Return the answers that were decided on, in the order of their rule, and the decision.
        """
        if groups is None:
            return answers, self._decide_rows(answers)
        codes = group_codes(groups) if len(groups) else np.empty(0, np.int64)
        answers, left_out = pool_answers(answers, codes, self.policy, self.ensembles)
        decision = self.decider(GROUPS)(answers)
        decision.group = groups[first_rows(codes)]
        decision.rows = np.bincount(codes)
        decision.left_out = {}
        for row in np.flatnonzero(left_out).tolist():
            decision.left_out.setdefault(int(codes[row]), []).append(row)
        return answers, decision

    def explain_decision(
        self, rows: Rows, decision: Decision, positions: Ints, top: int, n_jobs: int | None = 1
    ) -> list[list[Entry]]:
        """Do as `explain` for encoded rows that were decided at these positions of a decision."""
        scorers = self.scorers | {GROUPS: self.scorer}  # groups have none of their own
        weigh = Weigher(self.schema, self.target, self.policy, scorers)
        return entries_of(self.schema, rows, weigh(rows, decision, positions, top, n_jobs))

    def _decide_rows(self, answers: Answers) -> Decision:
        """Decide each row under the rule for its situation, or without one the most cautious."""
        if self._router is None or answers.situations is None:
            decision = self.scorer.decider(answers)
        else:
            decision = self._router.decide(answers)
        if answers.text_faults is not None and self.guard and self.policy.guard:
            decision.unfamiliar_texts = name_text_faults(
                self.guard, self.schema, answers.text_faults
            )
        return decision

    def under(self, rule_name: str) -> "Model":
        """Return a view in which one rule for rows decides them all, whatever their situation.

        Its `policy`, `quality`, `ensembles` and `scorer` are that rule's, which suits analysis.
        """
        rule = self.rules[rule_name]
        if len(self.row_rules) == 1:
            return self
        everything = tuple(self.predictor.by_digest.values())
        ensembles = self.predictor.ensembles_of(rule)
        predictor = replace(self.predictor, ensembles=ensembles, parts=everything)
        return Model(predictor, {rule.name: rule})

    def decider(self, rule_name: str | None = None) -> Decider:
        """Return the function that applies a rule to answers. By default it is `row_rule`."""
        name = rule_name or self.row_rule.name
        if name not in self._deciders:
            self._deciders[name] = self.predictor.decider(self.rule_named(name))
        return self._deciders[name]

    def rule_named(self, name: str) -> Rule:
        """Return the rule that a decision names."""
        return self.per_group if name == GROUPS else self.rules[name]

    def warm(self) -> "Model":
        """Compile or load all that a first request would wait for, and return the model."""
        example = encode(self.schema, [self.schema.example()])
        for lazy in (False, True):
            self.decide_answers(self.answers(example, lazy=lazy))
            for scorer in self.scorers.values():  # the example is in only one of the situations
                scorer.decider(scorer.answers(example, lazy=lazy))
        for encoder in self.encoders:  # the example has no text
            encoder.loaded.embed(encoder.name)
        return self

    def check(self) -> None:
        """Refuse a model from a file or a registry if anything in it is unsound."""
        self.predictor.check()
        require(self.rules.keys() - {GROUPS}, "it needs a rule for rows")
        for name, rule in self.rules.items():
            require(rule.name == name, "a rule must go by its name")
            self.predictor.check_rule(rule)
        for rule in self.row_rules:
            require(rule.policy.order == self.policy.order, "its rules must rank alike")
        if GROUPS in self.rules:
            same_order = self.per_group.policy.order == self.policy.without_cascade().order
            require(same_order, "bad policy for groups")

    def member_count(self, name: str) -> int:
        """Return how many members an ensemble has, or 0 for one that was trained elsewhere."""
        return self.ensembles[name].member_count(self.predictor.by_digest)

    @property
    def work_saved(self) -> float | None:
        """The share of the committee's work that the cascade is expected to spare, if any."""
        policy, quality = self.policy, self.quality
        if not policy.early or policy.strategy != "cra" or quality is None:
            return None
        stages = (name for name in policy.order if name in policy.early and policy.may_answer(name))
        wins = {name: quality.ensembles[name].wins for name in stages}
        return work_saved(wins, self.ensembles, self.predictor.by_digest)

    @cached_property
    def row_rule(self) -> Rule:
        """The rule for single rows in the most cautious situation."""
        return row_rule_of(self.rules)

    @property
    def row_rules(self) -> list[Rule]:
        """The rules for single rows, the most cautious first."""
        return row_rules_of(self.rules)

    @cached_property
    def _router(self) -> Router | None:
        """What sends each row to its rule, or None if the training rows had no entity or time."""
        if self.predictor.situations is None and self.row_rule.name == "known":
            return None
        return Router(self.predictor, self.rules, self.scorer)

    @property
    def has_situations(self) -> bool:
        """Whether its decisions on single rows say which situation each row is in."""
        return self._router is not None

    @cached_property
    def per_group(self) -> Rule:
        """The rule for groups. A model that has met none keeps the rows' thresholds for them."""
        return self.rules.get(GROUPS) or derive_group_rule(self.predictor, self.row_rule)

    @cached_property
    def scorer(self) -> Scorer:
        """The ensembles for the most cautious situation, laid out for scoring."""
        return self.predictor.scorer(self.row_rule)

    @cached_property
    def scorers(self) -> dict[str, Scorer]:
        """The same for each rule under which a single row may be decided, by the rule's name."""
        return self._router.scorers if self._router else {self.row_rule.name: self.scorer}

    @cached_property
    def _deciders(self) -> dict[str, Decider]:
        """The deciders that have been laid out so far, by the name of their rule."""
        return {}

    # The rest are short ways to the rule for rows and to the predictor. Those that each request
    # reads are cached.

    @cached_property
    def policy(self) -> Policy:
        """The thresholds, strategy and costs for single rows."""
        return self.row_rule.policy

    @property
    def quality(self) -> Quality | None:
        """The figures that are expected on new rows, if they are known."""
        return self.row_rule.quality

    @property
    def certificate(self) -> Certificate | None:
        """What was certified of single rows, if anything was."""
        return self.row_rule.certificate

    @property
    def reject_rate(self) -> float | None:
        """The setting of the dial, or None if the thresholds were set one by one."""
        return self.row_rule.reject_rate

    @cached_property
    def schema(self) -> Schema:
        """The columns that it reads."""
        return self.predictor.schema

    @cached_property
    def target(self) -> Target:
        """What it predicts."""
        return self.predictor.target

    @property
    def classes_(self) -> Array:
        """The classes, in the order of the probabilities."""
        return self.target.labels

    @property
    def ensembles(self) -> dict[str, Ensemble]:
        """The ranked ensembles, by name."""
        return self.predictor.ensembles

    @property
    def encoders(self) -> tuple[Encoder, ...]:
        """The sentence encoders that read its free text, if it has any."""
        return self.predictor.encoders

    @property
    def guard(self) -> Guard | None:
        """The guard that finds unfamiliar rows."""
        return self.predictor.guard

    @property
    def dependence(self) -> Dependence:
        """What tied the training rows together."""
        return self.predictor.dependence

    @property
    def monotonic(self) -> Monotonic | None:
        """The columns whose effect on the answer goes one way only, if it was trained with any."""
        return self.predictor.monotonic

    @cached_property
    def histograms(self) -> Histograms | None:
        """How the training rows' columns were distributed, which drift is measured against."""
        return self.predictor.histograms


def model_of(fitted: Any) -> Model:
    """Return the model of a fitted demur estimator, or a model itself."""
    model = getattr(fitted, "model_", fitted)
    if not isinstance(model, Model):
        raise OptionError(
            f"This {type(fitted).__name__} is not a demur model. Give a fitted demur estimator, a "
            "loaded model, or the result of from_sklearn."
        )
    return model


def _as_newcomer(name: str, source: Any) -> membership.Newcomer:
    """Return the ensemble that joins: `source` itself, or the leader of its model."""
    check_ensemble_name(name)
    if isinstance(source, Ensemble):
        source.check()
        return membership.Newcomer(name, source)
    model = model_of(source)
    leader = model.ensembles[model.policy.leader]
    if not leader.foreign and leader.provenance is None:  # so that its rows are known here too
        leader = replace(leader, provenance=model.predictor.provenance)
    parts = tuple(model.predictor.by_digest.values())
    return membership.Newcomer(name, leader, parts, model.encoders)
