"""Whether one fit describes its data. Of a study or a comparison, the best fit is checked."""

from __future__ import annotations

import numpy as np
from matplotlib.axes import Axes
from scipy import special

from mixdisc.checks import require_one_of
from mixdisc.data.groups import group_means
from mixdisc.engine.arrays import Array
from mixdisc.parallel import seeds
from mixdisc.plots.canvas import (
    BLUE,
    GREY,
    INK,
    PALE,
    canvas,
    legend,
    remark,
    segments,
)
from mixdisc.plots.results import Results, Source, results_of
from mixdisc.simulation.simulator import Simulator

# A further study falls outside the range of 39 others 5% of the time.
RUNS = 39
MOST_PEOPLE, MOST_QUANTILES, BINS = 2000, 300, 10


def mean_residuals(results: Results, seed: int) -> tuple[Array, Array]:
    """Each [step]: the best fit's mean quantile residual, and its standard error."""
    values = results.best.residuals("quantile", seed=seed).to_numpy()
    values, steps = values[results.rows_in(results.best, slice(None))], results.steps
    if results.data.is_mirrored:
        # As in the figure of the curves. Otherwise one misfit would cancel over gains and losses.
        values = np.where(results.data.losses, -values, values)
    counts = np.bincount(steps.step[steps.step >= 0])
    return steps.pooled(results.levels([])[0], 1, values)[0], 1 / np.sqrt(counts)


def residuals_by_step(
    results: Results, means: Array, errors: Array, ax: Axes | None = None
) -> Axes:
    """The figure of `mean_residuals`."""
    ax = canvas(ax, 2.8)
    steps, everyone = results.steps, results.levels([])[0]
    positions = steps.pooled(everyone, 1, steps.positions)[0]
    x, chance = steps.values(positions), special.ndtri(0.975) * errors
    (band,) = ax.plot(segments(x, x), segments(-chance, chance), color=PALE, linewidth=10)
    band.set_solid_capstyle("butt")
    ax.axhline(0, color=GREY, linewidth=0.8)
    (points,) = ax.plot(x, means, "o", color=BLUE)
    steps.set_up(ax, positions)
    ax.set_ylabel("Mean quantile residual")
    legend(ax, [points, band], ["data", "95% range\nunder the model"])
    return ax


def _against_normal(ax: Axes, values: Array) -> None:
    # Evenly spaced on the normal scale, so that the tails keep their points.
    reach = special.ndtri(1 - 0.5 / len(values))
    shares = special.ndtr(np.linspace(-reach, reach, MOST_QUANTILES))
    ranks = np.unique((shares * len(values)).astype(int).clip(0, len(values) - 1))
    normal = special.ndtri((ranks + 0.5) / len(values))
    ax.plot(normal, normal, color=GREY, linewidth=1)
    ax.plot(normal, np.sort(values)[ranks], "o", color=BLUE, markersize=3)
    ax.set(xlabel="Quantile of the normal distribution", ylabel="Quantile residual")


def residuals(
    source: Source, kind: str = "steps", *, seed: int = 0, ax: Axes | None = None
) -> Axes:
    """Quantile residuals, which are standard normal if the model is right.

    "steps" shows their mean along the delays or rates, and "normal" their quantile plot.

    Example:

        >>> data = md.read_choices("data/mcq27.csv", subject="id", instrument="mcq27", items="MCQ")
        >>> fit = md.fit(md.Model("hyperbolic"), data)
        >>> ax = md.plot.residuals(fit)
    """
    require_one_of("kind of residual figure", kind, ("steps", "normal"))
    results = results_of(source)
    if kind == "steps":
        return residuals_by_step(results, *mean_residuals(results, seed), ax)
    ax = canvas(ax, 3.8, 4.2)
    _against_normal(ax, results.best.residuals("quantile", seed=seed).to_numpy())
    return ax


def predictive_check(source: Source, *, seed: int = 0, ax: Axes | None = None) -> Axes:
    """How people's mean answers are spread, beside their range in 39 studies simulated anew.

    Example:

        >>> data = md.read_choices("data/mcq27.csv", subject="id", instrument="mcq27", items="MCQ")
        >>> fit = md.fit(md.Model("hyperbolic"), data)
        >>> ax = md.plot.predictive_check(fit)
    """
    results = results_of(source)
    fit, data = results.best, results.best.data
    if fit.n_subjects > MOST_PEOPLE:
        sample = np.random.default_rng(seed).choice(fit.n_subjects, MOST_PEOPLE, replace=False)
        data = data.subset(np.isin(data.frame["subject"].cat.codes, sample))
    simulator = Simulator(fit, data)
    datasets = [data, *map(simulator.draw, seeds(seed, RUNS))]
    counts = []
    for each in datasets:
        answers = each.mirrored(each.frame[data.outcome].to_numpy(float))
        means = group_means(each.frame["subject"].cat.codes.to_numpy(), answers)
        counts.append(np.histogram(means.clip(0, 1), BINS, (0, 1))[0])
    middles, simulated = (np.arange(BINS) + 0.5) / BINS, np.array(counts[1:])
    ax = canvas(ax, 2.8)
    bars = ax.bar(middles, counts[0], 0.94 / BINS, color="#a9cde3")
    ranges = segments(simulated.min(axis=0), simulated.max(axis=0))
    (strokes,) = ax.plot(segments(middles, middles), ranges, color=INK, marker="_", linewidth=1.2)
    name = results.outcome_label.lower() if data.is_mirrored else data.mean_name
    ax.set(xlim=(0, 1), xlabel=f"Each person's {name}", ylabel="People")
    ax.locator_params(axis="y", integer=True, nbins=5)
    legend(ax, [bars, strokes], ["data", f"range of {RUNS}\nsimulated studies"])
    if fit.n_subjects > MOST_PEOPLE:
        remark(ax, f"A random {MOST_PEOPLE:,} of the {fit.n_subjects:,} people")
    return ax
