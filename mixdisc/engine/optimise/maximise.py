"""Maximum likelihood: climb on a rough rule from each start, and finish the best on a fine one."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from mixdisc.engine.arrays import Array
from mixdisc.engine.integrate.interface import Integrator
from mixdisc.engine.integrate.settling import Settled, refine, rough_rule
from mixdisc.engine.kernel.problem import Problem
from mixdisc.engine.optimise.steadiness import is_steady, without_ripple
from mixdisc.engine.optimise.trust_region import Climber, best_step, is_finite

MAX_EVALUATIONS = 300
INACCURATE = "the integral over subjects could not be made accurate enough"
# A step this long in theta, whose unit is a notable change, calls for a look at the rule.
FAR = 0.15
# The same for a rough climb's steps in the shared coordinates, in the population, and there if
# nesting makes a look dear.
FAR_IN_SHARED, FAR_IN_POPULATION, FAR_IF_NESTED = 0.5, 0.8, 1.5
# A spread counts as at least this part of a notable change, so a climb can reach 0 and leave it.
LEAST_SPREAD = 0.15
# Where every curvature is this firm, a step that promises this little needs no trial.
FIRM, SURE_GAIN = 1.0, 2e-3
# Nor does one this short, which leaves the curvatures as they are, even if it promises this much.
SURE_STEP, SURE_STEP_GAIN = 0.01, 0.05
# Elsewhere a climb goes on until it promises this little, or on an exact rule, next to nothing.
TOLERANCE, EXACT_TOLERANCE = 1e-5, 1e-10
# On a ridge with no top, a climb has arrived once this many steps gain next to nothing.
RIDGE_STEPS, RIDGE_GAIN = 8, 2e-3
# A climb gives up after this many short steps that fail, and refines its rule at most this often.
MOST_REFUSALS, MOST_ROUNDS = 4, 4
# Steps this short show that a rough rule's derivatives are too noisy to lead any further.
CREEPING = 0.03
# The curvature with which each cell past the problem's ceiling is pushed back.
STIFFNESS = 2.0
# In log-likelihood, and in multiples of the rule's accuracy: how far under the best a rough climb
# may end and still be finished, and how near another's peak it must end to be taken for that one.
CONTENDING, SAME_PEAK = np.array([3.0, 20.0]), np.array([1.0, 40.0])


@dataclass(frozen=True, eq=False)
class Maximum:
    theta: Array
    hessian: Array
    log_lik: float
    unit_log_lik: Array
    integration_error: float
    converged: bool
    stop: str  # why the search ended
    evaluations: int
    optima: tuple[float, ...]  # the log-likelihood of each distinct high point that a start led to
    rule: Settled  # accurate at the values that it names


@dataclass(frozen=True, eq=False)
class Evaluation:
    """The log-likelihood and its derivatives by theta, on a rule that was made for `anchor`."""

    value: float
    gradient: Array
    hessian: Array
    unit_log_lik: Array
    scores: Array  # [unit, value]
    integrator: Integrator
    anchor: Array

    @cached_property
    def is_firm(self) -> bool:
        return is_finite(self) and np.linalg.eigvalsh(-self.hessian).min(initial=np.inf) > FIRM

    @cached_property
    def newton(self) -> tuple[Array, float]:
        """The best step within a notable change, and its gain, which is 0 only at a maximum."""
        return best_step(self, 1.0)

    def sure_gain(self, unless_firm: float) -> float:
        """The most that a step may promise, and yet need no trial."""
        if not self.is_firm:
            return unless_firm
        step, gain = self.newton
        is_short = np.linalg.norm(step) < SURE_STEP and gain < SURE_STEP_GAIN
        return SURE_STEP_GAIN if is_short else SURE_GAIN


def evaluate(problem: Problem, integrator: Integrator, theta: Array, anchor: Array) -> Evaluation:
    values, basis = problem.values(theta), problem.basis
    found, (excess, slopes) = integrator.derivatives(values), problem.past_ceiling(values)
    value = float(problem.counts @ found.unit_log_lik - STIFFNESS * excess @ excess / 2)
    gradient = (problem.counts @ found.scores - STIFFNESS * excess @ slopes) @ basis
    hessian = basis.T @ (found.hessian - STIFFNESS * slopes.T @ slopes) @ basis
    return Evaluation(
        value, gradient, hessian, found.unit_log_lik, found.scores, integrator, anchor
    )


def step_metric(problem: Problem, theta: Array) -> Array:
    """A change in L counts by how much it changes the spread that there is.

    The likelihood is far from quadratic in an SD, and a plain Newton step often lands near 0.
    So it is in a coordinate that acts like one.
    """
    values, scales = problem.values(theta), problem.scales
    factor = problem.split(values)[1]
    n_fixed, floor = (
        len(problem.coordinate_of),
        LEAST_SPREAD * scales[problem.hierarchy.coordinate_of],
    )
    in_factor, size = problem.basis[n_fixed:], len(factor)
    precision = np.linalg.inv(factor @ factor.T + np.diag(floor**2))
    weighted = (precision @ in_factor.reshape(size, size * len(theta))).reshape(in_factor.shape)
    metric = np.diag(np.where(in_factor.any(axis=0), 1e-6, 1.0)) + 2 * in_factor.T @ weighted
    if problem.spread_like is not None:
        own = np.flatnonzero(problem.coordinate_of == problem.spread_like)
        typical = problem.covariates[:, own].mean(axis=0)
        size, moves = typical @ values[own], typical @ problem.basis[own]
        metric += np.outer(moves, moves) / (size**2 + LEAST_SPREAD**2)
    return np.asarray(metric)


class _Search:
    """One climb. Its rule follows it whenever it has gone far."""

    def __init__(self, problem: Problem, start: Array, rule: Settled | None, limit: int) -> None:
        self.problem, self.limit, self.on_ridge = problem, limit, False
        self.is_rough, self.refusals, self.refined_at, self.is_steady = True, 0, start, True
        # The accurate rule that the climb is on, if it is on one.
        self.rule = rule if rule and rule.integrator.serves(problem.values(start)) else None
        if self.rule:
            integrator = self.rule.integrator
        elif rule:
            integrator = rule.integrator.adapted(problem.values(start))
        else:
            integrator = rough_rule(problem, problem.values(start))
        self.accuracy, self.is_exact = integrator.accuracy, not integrator.unit_accuracy
        self.climber = Climber(
            self._evaluate,
            partial(step_metric, problem),
            start,
            evaluate(problem, integrator, start, start),
        )

    def _evaluate(self, theta: Array) -> Evaluation:
        integrator, anchor = self.climber.here.integrator, self.climber.here.anchor
        if self._has_left(anchor, theta):
            values, anchor = self.problem.values(theta), theta
            if not (self._is_accurate() and integrator.serves(values)):
                integrator = integrator.adapted(values)
        return evaluate(self.problem, integrator, theta, anchor)

    def _has_left(self, anchor: Array, theta: Array) -> bool:
        """Whether a rule made for the anchor needs a look.

        A rough climb can go further in the population, which moves the posteriors little.
        """
        step = theta - anchor
        if self.rule or not self.is_rough:
            return bool(np.linalg.norm(step) > FAR)
        problem = self.problem
        if np.linalg.norm(step[problem.shared_basis.any(axis=0)]) > FAR_IN_SHARED:
            return True
        far = FAR_IF_NESTED if problem.is_nested else FAR_IN_POPULATION
        return self._distance(anchor, theta) > far

    def _distance(self, anchor: Array, theta: Array) -> float:
        step = theta - anchor
        return float(np.sqrt(step @ step_metric(self.problem, anchor) @ step))

    def _is_accurate(self) -> bool:
        return self.rule is not None and self.rule.integrator is self.climber.here.integrator

    def climb(self, tolerance: Callable[[Evaluation], float], noise: float) -> None:
        """Step until no more than the tolerance is in sight, or until there is no progress."""
        climber, history = self.climber, []
        self.on_ridge, self.refusals = False, 0
        while is_finite(climber.here) and climber.here.newton[1] > tolerance(climber.here):
            if climber.evaluations >= self.limit or self.refusals >= MOST_REFUSALS:
                return
            if not climber.step(noise):
                self.refusals += climber.radius < FAR
                continue
            if climber.radius < CREEPING:
                if self.is_rough:
                    return
                self.refusals += 1
            history.append(climber.here.value)
            least = max(RIDGE_GAIN, tolerance(climber.here))
            if len(history) > RIDGE_STEPS and history[-1] - history[-RIDGE_STEPS - 1] < least:
                self.on_ridge = True
                return

    def approach(self) -> float:
        """Get near a maximum cheaply. Returns the log-likelihood there, roughly."""
        self.climb(self._roughly, self.accuracy)
        self.is_rough = False
        if self.climber.radius >= CREEPING:
            self.climb(lambda here: self.accuracy / (1 if here.is_firm else 10), self.accuracy)
        return self.climber.here.value

    def _roughly(self, _: Evaluation) -> float:
        return self.accuracy

    def _tolerance(self, here: Evaluation) -> float:
        return EXACT_TOLERANCE if self.is_exact else here.sure_gain(TOLERANCE)

    def _refine(self) -> Settled:
        """Put the climb on an accurate rule, which the rough one may prove to be."""
        climber, here = self.climber, self.climber.here
        values, self.refined_at = self.problem.values(climber.theta), climber.theta
        wide = here.integrator.widened(values, here.unit_log_lik)
        known = here.unit_log_lik if wide is here.integrator else None
        is_whole = wide.keeps_finer or not self.is_steady
        self.rule = refine(wide, values, known, keep_finer=is_whole)
        if self.rule.integrator is not here.integrator:
            # The new rule must be evaluated anyway, so a step that the rough one trusts is free.
            theta = climber.theta = climber.theta + (best_step(here, FAR)[0] if here.is_firm else 0)
            climber.resume(evaluate(self.problem, self.rule.integrator, theta, theta))
        else:
            climber.here = replace(here, anchor=climber.theta)
        unseen = 0.0 if is_whole else self.rule.error
        self.is_steady = is_steady(self.problem, here, climber.here, unseen)
        return self.rule

    def finish(self) -> Maximum:
        climber = self.climber
        for rounds_left in reversed(range(MOST_ROUNDS)):
            rule = self.rule if self.rule and self._is_accurate() else self._refine()
            # A rule that is to be refined again needs only a climb to near its top.
            tolerance = self._tolerance if self.is_steady or not rounds_left else self._roughly
            self.climb(tolerance, max(rule.error, 1e-7))
            is_spent = climber.evaluations >= self.limit or not is_finite(climber.here)
            if is_spent or (self._is_accurate() and (self.is_exact or self._is_finished())):
                break
            # A climb that stalls may be on a ripple, which only a wholly finer rule removes.
            self.is_steady &= self.refusals < MOST_REFUSALS or self._has_arrived()
            self.rule = None
        return self._maximum(rule)

    def _is_finished(self) -> bool:
        """Far from where a rule was refined, posteriors may have peaks that it does not hold."""
        ends = self.refined_at, self.climber.theta
        has_turned = self.climber.here.integrator.has_turned(*map(self.problem.values, ends))
        is_near = self._distance(*ends) < FAR_IN_POPULATION and not has_turned
        return self._has_arrived() and ((is_near and self.is_steady) or self.on_ridge)

    def _has_arrived(self) -> bool:
        here = self.climber.here
        if not is_finite(here):
            return False
        if self.on_ridge or self.refusals >= MOST_REFUSALS:
            # On a curved, level ridge the quadratic promises a gain that long steps have not found.
            return self.climber.promise(FAR) <= self.accuracy / 2
        return here.newton[1] <= here.sure_gain(self.accuracy / 10)

    def _maximum(self, rule: Settled) -> Maximum:
        top, theta, arrived = self.climber.here, self.climber.theta, self._has_arrived()
        by_unit = top.unit_log_lik + rule.corrections
        log_lik = float(self.problem.counts @ by_unit)
        error = rule.error
        if is_finite(top) and error <= self.accuracy and (arrived or not self.is_steady):
            hessian = without_ripple(self.problem, theta, top, self._evaluate, self.is_steady)
            top = replace(top, hessian=hessian)
            # In the trough of a ripple, the bend promises a gain that is not there.
            arrived = arrived or best_step(top, FAR)[1] <= self.accuracy / 2
        if not is_finite(top):
            stop, log_lik = "the likelihood is not finite", -np.inf
        elif not arrived:
            stop = "the search stopped before it reached a maximum"
        elif not error <= self.accuracy:
            stop = INACCURATE
        else:
            stop = "the likelihood levelled off along a ridge" if self.on_ridge else "a maximum"
            # One last Newton step comes free.
            step, gain = top.newton
            if np.linalg.norm(step) < 2 * FAR:
                theta, log_lik = theta + step, log_lik + gain
                by_unit = by_unit + top.scores @ (self.problem.basis @ step)
                by_unit += (log_lik - self.problem.counts @ by_unit) / self.problem.counts.sum()
        return Maximum(
            theta=theta,
            hessian=top.hessian,
            log_lik=log_lik,
            unit_log_lik=by_unit,
            integration_error=error,
            converged=arrived and error <= self.accuracy,
            stop=stop,
            evaluations=self.climber.evaluations,
            optima=(log_lik,),
            rule=replace(
                rule, values=self.problem.values(theta), unit_log_lik=by_unit, scores=top.scores
            ),
        )


def maximise(
    problem: Problem,
    starts: Sequence[Array],
    max_evaluations: int = MAX_EVALUATIONS,
    rule: Settled | None = None,
    spares: Sequence[Array] = (),
) -> Maximum:
    """`rule` is an accurate one for the same units near the starts; its tables may serve again.

    `spares` are further starts, for when the first climb ends on anything but a firm peak.
    """
    with np.errstate(all="ignore"):
        searches = [_Search(problem, start, rule, max_evaluations) for start in starts]
        heights = [search.approach() for search in searches]
        if not searches[0].climber.here.is_firm:
            searches += [_Search(problem, start, rule, max_evaluations) for start in spares]
            heights += [search.approach() for search in searches[len(starts) :]]
        rough = np.nan_to_num(heights, nan=-np.inf)
        margin = searches[0].accuracy
        # A rough value can misjudge, so finish every climb that ended at another high point.
        contenders, same_peak = CONTENDING @ [1, margin], SAME_PEAK @ [1, margin]
        finished: list[Maximum] = []
        optima: list[float] = []
        sound: list[Array] = []  # where each climb that converged was finished from, and ended
        for number in np.argsort(-rough):
            climber = searches[number].climber
            gaps = (climber.theta - other for other in sound)
            if any(abs(gap @ climber.here.hessian @ gap) < same_peak for gap in gaps):
                continue
            if sound and rough[number] < max(optima) - contenders:
                optima.append(float(rough[number]))
                continue
            near = climber.theta
            finished.append(searches[number].finish())
            sound += [near, finished[-1].theta] * finished[-1].converged
            optima.append(finished[-1].log_lik)
    best = max(finished, key=lambda found: found.log_lik + margin * found.converged)
    evaluations = sum(search.climber.evaluations for search in searches)
    return replace(best, evaluations=evaluations, optima=tuple(optima))
