"""Newton's method with a trust region, for an objective known only to within some noise."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, Protocol, TypeVar

import numpy as np

from mixdisc.engine.arrays import Array

# A sharper upward bend is a crease, where a posterior passes from one peak to another. Taken at its
# word it would promise far more than a step can gain, and so stall the climb.
MOST_UPWARD = 50.0
# Where the objective bends upward by more than this, a step runs to the radius however long that
# is, so the radius goes back to the first.
UPWARD, FIRST_RADIUS = 0.1, 1.0


class Quadratic(Protocol):
    @property
    def value(self) -> float: ...
    @property
    def gradient(self) -> Array: ...
    @property
    def hessian(self) -> Array: ...


Local = TypeVar("Local", bound=Quadratic)


def is_finite(local: Quadratic) -> bool:
    return bool(np.isfinite(local.value + local.gradient.sum() + local.hessian.sum()))


def best_step(local: Quadratic, radius: float, unit: Array | None = None) -> tuple[Array, float]:
    """The step within a radius that the quadratic model likes best, and the gain it promises.

    Steps are measured in the columns of `unit`.
    """
    unit = np.eye(len(local.gradient)) if unit is None else unit
    if not len(local.gradient):
        return local.gradient, 0.0
    curvatures, axes = np.linalg.eigh(-unit.T @ local.hessian @ unit)
    axes, curvatures = unit @ axes, np.maximum(curvatures, -MOST_UPWARD)
    slopes = local.gradient @ axes
    damping = max(0.0, -curvatures[0]) * (1 + 1e-9) + 1e-12
    step = slopes / (curvatures + damping)
    length = np.sqrt(step @ step)
    if length < radius and curvatures[0] < 0:
        # At a saddle the gradient gives no hint; the way out is along the upward curvature.
        step[0] += np.copysign(np.sqrt(radius**2 - length**2), step[0])
    for _ in range(50):
        if length <= radius * 1.001:
            break
        damping += (length / radius - 1) * length**2 / (step**2 / (curvatures + damping)).sum()
        step = slopes / (curvatures + damping)
        length = np.sqrt(step @ step)
    return axes @ step, float(slopes @ step - curvatures @ step**2 / 2)


@dataclass
class Climber(Generic[Local]):
    objective: Callable[[Array], Local]
    metric: Callable[[Array], Array]  # at a theta, the quadratic form that measures a step
    theta: Array
    here: Local
    radius: float = FIRST_RADIUS
    evaluations: int = 1

    def promise(self, radius: float = 1.0) -> float:
        """The gain in sight within a step, which is zero only at a maximum."""
        return best_step(self.here, radius)[1]

    def resume(self, here: Local) -> None:
        """Go on from a new evaluation, after the objective itself has changed."""
        self.here = here
        self.evaluations += 1
        self.radius = max(self.radius, 0.5)

    def step(self, noise: float) -> bool:
        """Try one step. Returns whether it was taken."""
        metric = self.metric(self.theta)
        unit = np.linalg.inv(np.linalg.cholesky(metric)).T
        if self.radius > FIRST_RADIUS and np.linalg.eigvalsh(self.here.hessian)[-1] > UPWARD:
            self.radius = FIRST_RADIUS
        step, promised = best_step(self.here, self.radius, unit)
        length = float(np.sqrt(step @ metric @ step))
        there = self.objective(self.theta + step)
        self.evaluations += 1
        gained = there.value - self.here.value if is_finite(there) else -np.inf
        if promised < noise and abs(gained) < 2 * noise:
            # Values cannot judge so small a step, but the slopes at its two ends can.
            gained = float((self.here.gradient + there.gradient) @ step / 2)
            # They too are noisy, so a step that leaves as much in sight must not be repeated.
            if best_step(there, self.radius, unit)[1] > promised:
                gained = min(gained, 0.2 * promised)
        if gained < 0.25 * promised:
            self.radius = length / 3
        elif gained > 0.7 * promised:
            self.radius = max(self.radius, 2 * length)
        if gained <= 0:
            return False
        self.theta, self.here = self.theta + step, there
        return True
