"""Projection pursuit regression (eq. 15 to 17), with a projection index as a penalty."""

from dataclasses import dataclass
from typing import NamedTuple, final

import numpy as np

from demur.core.arrays import Floats
from demur.core.ensembles.steps import Step
from demur.core.ensembles.transforms import Affine, Curves
from demur.core.learners.base import Learner, Replica
from demur.core.pursuit.projections import interest, principal_axes
from demur.core.pursuit.splines import Spline, cross_validated, smooth

_MOST_AXES, _MOST_TERMS, _KNOTS = 128, 12, 98
_SHRINKAGES = np.logspace(-8, 0, 17)[:, None]
_TURNS, _SWEEPS, _TOLERANCE = 8, 5, 3e-3
_TERM_PRICE = 1.02  # the search for a direction fits more noise than its freedom accounts for


class _Term(NamedTuple):
    direction: Floats  # scaled so that the projection has variance 1
    turning: float  # the direction's degrees of freedom
    spline: Spline
    values: Floats
    cost: float  # cross-validated error of the whole sum, less the reward for this projection

    @property
    def freedom(self) -> float:
        return self.turning + self.spline.freedom - 2  # the level and the scale count elsewhere


@final
@dataclass(frozen=True)
class RidgeFunctions(Learner):
    terms: int | None = None  # None: for as long as the cross-validated error falls
    backfit: bool = True
    penalty: str | None = None
    penalty_weight: float = 0.0

    def fit(self, replica: Replica, rng: np.random.Generator) -> tuple[Step, ...]:
        x, weights = replica.features[replica.rows], replica.drawn_weights.astype(np.float64)
        y, weights = replica.targets[replica.rows, 0].astype(np.float64), weights / weights.sum()
        centre = weights @ x
        axes, _ = principal_axes(x - centre, int(np.clip(len(x) // 3, 16, _MOST_AXES)))
        if not axes.size:
            return (_affine(np.zeros((len(centre), 1)), np.array([weights @ y])),)
        seen = x if replica.unlabelled is None else np.vstack([x, replica.unlabelled])
        terms = _Pursuit(self, (x - centre) @ axes, y, weights, (seen - centre) @ axes).grow()
        directions = axes @ np.array([term.direction for term in terms]).T
        outlines = np.array([term.spline.outline(_KNOTS) for term in terms], np.float32)
        return (
            _affine(directions, -centre @ directions),
            Curves(outlines[:, 0].copy(), outlines[:, 1].copy()),
            _affine(np.ones((len(terms), 1)), np.zeros(1)),
        )


def _affine(weights: Floats, bias: Floats) -> Affine:
    return Affine(np.ascontiguousarray(weights, np.float32), bias.astype(np.float32))


@dataclass(frozen=True)
class _Pursuit:
    settings: RidgeFunctions
    x: Floats  # principal components
    y: Floats
    weights: Floats
    seen: Floats  # `x`, and any unlabelled rows, for the index

    def grow(self) -> list[_Term]:
        wanted = self.settings.terms
        terms: list[_Term] = []
        sums: list[tuple[float, list[_Term]]] = []
        for count in range(wanted or _MOST_TERMS):
            left, spent = self._left_by(terms)
            tried = [self._launch(start, left, spent) for start in self._starts(count, left)]
            terms = [*terms, self._turn(min(tried, key=lambda t: t.cost), left, spent, _TURNS)]
            terms = self._backfit(terms) if self.settings.backfit and count else terms
            sums.append((self._error(terms), terms))
            best = min(range(len(sums)), key=lambda k: sums[k][0] * _TERM_PRICE**k)
            if not wanted and (best < count - 1 or spent > len(self.y) / 2):
                break
        return terms if wanted else sums[best][1]

    def _left_by(self, terms: list[_Term]) -> tuple[Floats, float]:
        """The residuals, and the degrees of freedom spent."""
        return self.y - sum(t.values for t in terms), sum(t.freedom for t in terms)

    def _error(self, terms: list[_Term]) -> float:
        left, spent = self._left_by(terms)
        return float(cross_validated(self.weights @ np.square(left), spent + 1, len(left)))

    def _starts(self, count: int, left: Floats) -> list[Floats]:
        """The next principal component, and the axes of the residuals' slope and greatest bend."""
        spread = np.sqrt(self.weights @ np.square(self.x))
        sphering = 1 / (spread + 1e-3 * spread[0])
        sphered, pull = self.x * sphering, self.weights * (left - self.weights @ left)
        bends, axes = np.linalg.eigh((sphered.T * pull) @ sphered)
        principal = np.eye(len(spread))[count % len(spread)]
        others = [pull @ sphered * sphering, axes[:, np.abs(bends).argmax()] * sphering]
        return [principal, *(start for start in others if np.abs(start).max() > 1e-12)]

    def _launch(self, start: Floats, left: Floats, spent: float) -> _Term:
        """The first turn is always taken: until then, the start's freedom is not counted."""
        aim, turning = self._aim(self._term(start, 1, left, spent), left, spent)
        aim = aim if aim.any() else start
        return self._turn(self._term(aim, turning, left, spent), left, spent, 2)

    def _backfit(self, terms: list[_Term]) -> list[_Term]:
        terms, error = list(terms), self._error(terms)
        for _ in range(_SWEEPS):
            for k, term in enumerate(terms):
                left, spent = self._left_by(terms[:k] + terms[k + 1 :])
                refitted = self._term(term.direction, term.turning, left, spent)
                terms[k] = self._turn(refitted, left, spent, 1)
            before, error = error, self._error(terms)
            if error > before * (1 - _TOLERANCE):
                break
        return terms

    def _term(self, direction: Floats, turning: float, left: Floats, spent: float) -> _Term:
        direction = direction / np.sqrt(self.weights @ np.square(self.x @ direction) + 1e-200)
        spent += turning - 1
        spline, values = smooth(self.x @ direction, left, self.weights, spent)
        squares = self.weights @ np.square(left - values)
        error = float(cross_validated(squares, spent + spline.freedom, len(left)))
        return _Term(direction, turning, spline, values, error - self._reward(direction)[0])

    def _turn(self, term: _Term, left: Floats, spent: float, turns: int) -> _Term:
        """Alternate between the direction and its ridge function."""
        for _ in range(turns):
            aim, turning = self._aim(term, left, spent)
            for stride in (1.0, 0.3) if self.settings.penalty is None else (1.0, 0.3, 0.05):
                moved = term.direction + stride * (aim - term.direction)
                trial = self._term(moved, turning, left, spent)
                if trial.cost < term.cost:
                    break
            gain, term = term.cost - trial.cost, min(term, trial, key=lambda t: t.cost)
            if gain < _TOLERANCE * abs(term.cost):
                break
        return term

    def _aim(self, term: _Term, left: Floats, spent: float) -> tuple[Floats, float]:
        """A Gauss-Newton step, shrunk by cross-validation so that wide data does not overfit."""
        jacobian = self.x * term.spline.slopes(self.x @ term.direction)[:, None]
        jacobian -= self.weights @ jacobian
        working = left - term.values + jacobian @ term.direction
        weighted = jacobian.T * self.weights
        sizes, vectors = np.linalg.eigh(weighted @ jacobian)
        sizes, right = sizes.clip(0), vectors.T @ (weighted @ working)
        gains = 1 / (sizes + _SHRINKAGES * (sizes[-1] + 1e-12))
        explained = (gains * (2 - gains * sizes)) @ np.square(right)
        squares, turning = self.weights @ np.square(working) - explained, gains @ sizes
        best = cross_validated(squares, spent + term.spline.freedom + turning, len(left)).argmin()
        right = right + vectors.T @ self._reward(term.direction)[1] / 2
        return vectors @ (gains[best] * right), max(float(turning[best]), 1)

    def _reward(self, direction: Floats) -> tuple[float, Floats]:
        """The weighted index of the standardised projection, and its gradient."""
        index, weight = self.settings.penalty, self.settings.penalty_weight
        if index is None:
            return 0.0, np.zeros_like(direction)
        z = self.seen @ direction
        spread = z.std() + 1e-12
        z = (z - z.mean()) / spread
        values, slopes = interest(z[:, None], index)
        by_z = slopes[:, 0] - slopes.mean() - z * (z @ slopes[:, 0]) / len(z)
        return weight * float(values[0]), weight * (by_z @ self.seen) / spread
