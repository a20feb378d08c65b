"""Projection pursuit regression (eq. 15 to 17), with a projection index as a penalty.

The model is a sum of *terms*. Each is a spline, its ridge function, of the rows' projection on one
direction.
"""

from dataclasses import dataclass
from typing import NamedTuple, final

import numpy as np

from demur.core.arrays import Floats
from demur.core.ensembles.steps import Step
from demur.core.ensembles.transforms import Affine, Curves
from demur.core.learners.base import Learner, Replica
from demur.core.pursuit.projections import interest, principal_axes
from demur.core.pursuit.splines import Spline, cross_validated, smooth

_ROWS_PER_AXIS = 3  # directions are sought among as many principal axes as the rows can support
_LEAST_AXES = 16  # a small sample still gets so many, since each step is shrunk as well
_MOST_AXES = 128  # a Gauss-Newton step takes cubic time in their number
_MOST_TERMS = 12  # bounds the search, in which every new term refits the others
_TERM_PRICE = 1.02  # the search for a direction fits more noise than its freedom accounts for
_STORED_KNOTS = 98  # a spline is stored as straight pieces, about ten to each of its segments

_TURNS_PER_START = 2  # a few are enough to rank the starts
_TURNS_OF_BEST_START = 8  # only the best start is worth a longer search
_BACKFIT_SWEEPS = 5  # bounds the passes over all terms after one is added
_TOLERANCE = 3e-3  # turns and sweeps end once they lower the cost by a smaller share
_STRIDES = (1.0, 0.3)  # shares of a Gauss-Newton step, tried in turn until one gains
_PENALISED_STRIDES = (1.0, 0.3, 0.05)  # the step ignores the index's curvature, and may overshoot
_SHRINKAGES = np.logspace(-8, 0, 17)[:, None]  # a step's ridge penalties, over the top eigenvalue

_SPHERING_FLOOR = 1e-3  # of the first axis's spread; keeps faint axes from dominating a start
_TINY = 1e-12  # a size below this counts as zero
_TINY_VARIANCE = 1e-200  # keeps a zero direction from dividing by zero


@final
@dataclass(frozen=True)
class RidgeFunctions(Learner):
    """Fits a sum of ridge functions to a value.

    Attributes
    ----------
    terms
        How many to fit. With None, they are added for as long as the cross-validated error falls.
    backfit
        Whether to refit the earlier terms after each new one.
    penalty, penalty_weight
        The projection index that each direction is rewarded for, and by how much.
    """

    terms: int | None = None
    backfit: bool = True
    penalty: str | None = None
    penalty_weight: float = 0.0

    def fit(self, replica: Replica, rng: np.random.Generator) -> tuple[Step, ...]:
        """Return steps that project the features, apply the splines, and add up the terms."""
        x = replica.features[replica.rows]
        y = replica.targets[replica.rows, 0].astype(np.float64)
        weights = replica.drawn_weights.astype(np.float64)
        weights = weights / weights.sum()
        centre = weights @ x
        most_axes = int(np.clip(len(x) // _ROWS_PER_AXIS, _LEAST_AXES, _MOST_AXES))
        axes, _ = principal_axes(x - centre, most_axes)
        if not axes.size:  # all rows are alike, so the mean is the best answer
            return (_affine(np.zeros((len(centre), 1)), np.array([weights @ y])),)

        index_rows = x if replica.unlabelled is None else np.vstack([x, replica.unlabelled])
        pursuit = _Pursuit(self, (x - centre) @ axes, y, weights, (index_rows - centre) @ axes)
        terms = pursuit.fit_terms()

        directions = axes @ np.array([term.direction for term in terms]).T
        outlines = np.array([term.spline.outline(_STORED_KNOTS) for term in terms], np.float32)
        return (
            _affine(directions, -centre @ directions),
            Curves(knots=outlines[:, 0].copy(), values=outlines[:, 1].copy()),
            _affine(np.ones((len(terms), 1)), np.zeros(1)),
        )


def _affine(weights: Floats, bias: Floats) -> Affine:
    """Return the step `x @ weights + bias`, in the float32 layout that steps need."""
    return Affine(np.ascontiguousarray(weights, np.float32), bias.astype(np.float32))


class _Term(NamedTuple):
    """One ridge function, as it was fitted to what the other terms left."""

    direction: Floats  # [axes], scaled so that the projection has variance 1
    direction_freedom: float  # the degrees of freedom that were used to find it
    spline: Spline
    values: Floats  # [rows]
    cost: float  # the cross-validated error of the whole sum, less the reward for this projection

    @property
    def freedom(self) -> float:
        """Its degrees of freedom, less the level and the scale, which count elsewhere."""
        return self.direction_freedom + self.spline.freedom - 2


class _Remainder(NamedTuple):
    """What some terms leave for another one to fit."""

    residuals: Floats  # [rows]
    used_freedom: float  # the degrees of freedom of those terms


@dataclass(frozen=True)
class _Pursuit:
    """The search for the terms on one replica, in the coordinates of its principal axes."""

    settings: RidgeFunctions
    x: Floats  # [rows, axes]
    y: Floats  # [rows]
    weights: Floats  # [rows], which sum to 1
    index_rows: Floats  # `x` and any unlabelled rows: what the projection index is measured on

    def fit_terms(self) -> list[_Term]:
        """Return as many terms as the settings ask for, or else the number that does best.

        The search for that number ends after two further terms have not helped, or once half of
        the rows' degrees of freedom are used.
        """
        terms: list[_Term] = []
        if self.settings.terms:
            for _ in range(self.settings.terms):
                terms = self._with_new_term(terms)
            return terms

        sums, priced_errors = [], []
        for count in range(_MOST_TERMS):
            used_freedom = sum(term.freedom for term in terms)
            terms = self._with_new_term(terms)
            sums.append(terms)
            priced_errors.append(self._error(terms) * _TERM_PRICE**count)
            best = priced_errors.index(min(priced_errors))
            if best < count - 1 or used_freedom > len(self.y) / 2:
                break
        return sums[best]

    def _with_new_term(self, terms: list[_Term]) -> list[_Term]:
        """Return the terms and one more, from the best of a few starts, after any backfitting."""
        remainder = self._remainder(terms)
        starts = self._starts(len(terms), remainder.residuals)
        candidates = [self._try_start(start, remainder) for start in starts]
        best = min(candidates, key=lambda term: term.cost)
        extended = [*terms, self._improve(best, remainder, _TURNS_OF_BEST_START)]
        if self.settings.backfit and terms:
            return self._backfit(extended)
        return extended

    def _remainder(self, terms: list[_Term]) -> _Remainder:
        """Return the residuals of the sum of these terms, and their degrees of freedom."""
        residuals = self.y - sum(term.values for term in terms)
        return _Remainder(residuals, sum(term.freedom for term in terms))

    def _error(self, terms: list[_Term]) -> float:
        """Return the cross-validated error of the sum of these terms."""
        residuals, used_freedom = self._remainder(terms)
        error = self.weights @ np.square(residuals)
        return float(cross_validated(error, used_freedom + 1, len(residuals)))  # 1 for the level

    def _starts(self, term_count: int, residuals: Floats) -> list[Floats]:
        """Return up to three directions from which to seek a new term.

        They are the next principal axis, the direction in which the residuals slope, and that in
        which they bend most.
        """
        spreads = np.sqrt(self.weights @ np.square(self.x))
        next_axis = np.eye(len(spreads))[term_count % len(spreads)]

        sphering = 1 / (spreads + _SPHERING_FLOOR * spreads[0])
        sphered = self.x * sphering
        weighted_residuals = self.weights * (residuals - self.weights @ residuals)
        steepest = weighted_residuals @ sphered * sphering
        bends, bend_axes = np.linalg.eigh((sphered.T * weighted_residuals) @ sphered)
        most_bent = bend_axes[:, np.abs(bends).argmax()] * sphering
        nonzero = [start for start in (steepest, most_bent) if np.abs(start).max() > _TINY]
        return [next_axis, *nonzero]

    def _try_start(self, start: Floats, remainder: _Remainder) -> _Term:
        """Return the term that a few turns reach from the direction `start`.

        The first turn is always taken: until then, the start's freedom is not counted, and so its
        cost looks too low.
        """
        first_term = self._fit_term(start, 1, remainder)
        direction, direction_freedom = self._gauss_newton(first_term, remainder)
        if not direction.any():
            direction = start
        term = self._fit_term(direction, direction_freedom, remainder)
        return self._improve(term, remainder, _TURNS_PER_START)

    def _backfit(self, terms: list[_Term]) -> list[_Term]:
        """Refit each term in turn to what the others leave, until the error hardly falls."""
        terms = list(terms)
        error = self._error(terms)
        for _ in range(_BACKFIT_SWEEPS):
            for k, term in enumerate(terms):
                remainder = self._remainder(terms[:k] + terms[k + 1 :])
                refitted = self._fit_term(term.direction, term.direction_freedom, remainder)
                terms[k] = self._improve(refitted, remainder, turns=1)
            previous_error = error
            error = self._error(terms)
            if error > previous_error * (1 - _TOLERANCE):
                break
        return terms

    def _fit_term(
        self, direction: Floats, direction_freedom: float, remainder: _Remainder
    ) -> _Term:
        """Fit a spline to the residuals along a fixed direction, and return that term."""
        residuals = remainder.residuals
        variance = self.weights @ np.square(self.x @ direction)
        direction = direction / np.sqrt(variance + _TINY_VARIANCE)
        other_freedom = remainder.used_freedom + (direction_freedom - 1)  # its length is fixed
        spline, values = smooth(self.x @ direction, residuals, self.weights, other_freedom)
        error = self.weights @ np.square(residuals - values)
        fresh_error = float(cross_validated(error, other_freedom + spline.freedom, len(residuals)))
        reward, _ = self._reward(direction)
        return _Term(direction, direction_freedom, spline, values, fresh_error - reward)

    def _improve(self, term: _Term, remainder: _Remainder, turns: int) -> _Term:
        """Turn a term's direction and refit its spline, up to `turns` times, while that gains."""
        strides = _STRIDES if self.settings.penalty is None else _PENALISED_STRIDES
        for _ in range(turns):
            proposal, direction_freedom = self._gauss_newton(term, remainder)
            for stride in strides:
                direction = term.direction + stride * (proposal - term.direction)
                trial = self._fit_term(direction, direction_freedom, remainder)
                if trial.cost < term.cost:
                    break
            gain = term.cost - trial.cost
            if gain > 0:
                term = trial
            if gain < _TOLERANCE * abs(term.cost):
                break
        return term

    def _gauss_newton(self, term: _Term, remainder: _Remainder) -> tuple[Floats, float]:
        """Return a better direction for a term's spline, and that direction's degrees of freedom.

        With the spline taken as straight near each row, the direction solves a ridge regression.
        Its penalty is chosen by cross-validation, so that wide data does not overfit.
        """
        jacobian = self.x * term.spline.slopes(self.x @ term.direction)[:, None]
        jacobian -= self.weights @ jacobian
        response = remainder.residuals - term.values + jacobian @ term.direction
        weighted_jacobian = jacobian.T * self.weights

        # Along the eigenvectors, trying a penalty takes only divisions.
        eigenvalues, vectors = np.linalg.eigh(weighted_jacobian @ jacobian)
        eigenvalues = eigenvalues.clip(0)
        right_side = vectors.T @ (weighted_jacobian @ response)
        gains = 1 / (eigenvalues + _SHRINKAGES * (eigenvalues[-1] + _TINY))  # [penalties, axes]
        explained = (gains * (2 - gains * eigenvalues)) @ np.square(right_side)
        errors = self.weights @ np.square(response) - explained
        freedoms = gains @ eigenvalues
        total_freedoms = remainder.used_freedom + term.spline.freedom + freedoms
        best = cross_validated(errors, total_freedoms, len(response)).argmin()

        _, reward_gradient = self._reward(term.direction)
        right_side = right_side + vectors.T @ reward_gradient / 2
        return vectors @ (gains[best] * right_side), max(float(freedoms[best]), 1)

    def _reward(self, direction: Floats) -> tuple[float, Floats]:
        """Return the weighted index of the standardised projection, and its gradient [axes]."""
        index, weight = self.settings.penalty, self.settings.penalty_weight
        if index is None:
            return 0.0, np.zeros_like(direction)
        projection = self.index_rows @ direction
        spread = projection.std() + _TINY
        standardised = (projection - projection.mean()) / spread
        values, slopes = interest(standardised[:, None], index)
        # Standardising undoes any shift or stretch, so those parts of the slopes are taken out.
        stretch = standardised * (standardised @ slopes[:, 0]) / len(standardised)
        by_projection = slopes[:, 0] - slopes.mean() - stretch
        return weight * float(values[0]), weight * (by_projection @ self.index_rows) / spread
