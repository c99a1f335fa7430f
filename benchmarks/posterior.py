"""The posterior beside NumPyro's NUTS, and its simulation-based calibration.

Run: python benchmarks/posterior.py peers [case ...]     (needs NumPyro, and the real studies)
     python benchmarks/posterior.py calibration PEOPLE RUNS [usual | default]
     python benchmarks/posterior.py studies [study ...]  (needs the real studies)
     python benchmarks/posterior.py hard [case ...]      (needs the real studies)
"""

from __future__ import annotations

import resource
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
import real_studies
from scipy import special, stats

import mixdisc as md
from mixdisc.data import Data

WARM_UP, KEPT = 300, 1500
# The checks of the likelihood take longer with some seeds than with others.
N_SEEDS = 5
NESTED = "log_k ~ session + (1 | subject/session)"
BY_GROUP = md.Model("hyperbolic", "log_k ~ group + (1 | subject)")


def two_groups(n_subjects: int, seed: int, **stated: object) -> md.ChoiceData:
    groups = {"group": ["a", "b"] * (n_subjects // 2)}
    return md.simulate(
        BY_GROUP, "mcq27", n_subjects=n_subjects, covariates=groups, seed=seed, **stated
    )


def first_people(data: Data, size: int) -> Data:
    subjects = data.frame["subject"]
    return data.subset(subjects.isin(subjects.unique()[:size]).to_numpy())


@dataclass(frozen=True)
class Case:
    model: md.Model
    data: Callable[[], Data]
    factor: str | None = None  # of two levels
    target: float | None = None  # times NumPyro's effective draws a second

    @property
    def settings(self) -> tuple[float, int]:
        """NUTS keeps its default acceptance rate in a race, and otherwise takes more care."""
        return (0.8, KEPT) if self.target else (0.95, 2 * KEPT)


CASES = {
    "hyperbolic": Case(md.Model("hyperbolic"), real_studies.mcq, target=200),
    "magnitude": Case(md.Model("hyperbolic", magnitude=True), real_studies.mcq, target=20),
    "nested": Case(
        md.Model("hyperbolic", NESTED),
        lambda: first_people(real_studies.kable("delay", "scan1", "scan2"), 30),
        "session",
        target=20,
    ),
    "groups": Case(
        BY_GROUP,
        lambda: two_groups(
            16,
            1,
            coefficients={"log_k": -4.6, "log_k:group[b]": 0.8, "log_sensitivity": 2.0},
            sd={"log_k": 1.4, "log_sensitivity": 0.7},
            correlation=-0.7,
        ),
        "group",
    ),
    "points": Case(
        md.Model("modified_rachlin"), lambda: first_people(real_studies.wan_points(500), 100)
    ),
}


def numpyro_model(case: Case, frame: pd.DataFrame) -> Callable[[], None]:
    """The same model and priors, written from their definitions. It records the terms by name."""
    import jax.numpy as jnp
    import numpyro
    from numpyro import distributions as dist

    is_choice, delays = "choice" in frame, frame["delay"].to_numpy(float)
    names = ["log_k", "log_sensitivity" if is_choice else "log_s"]
    middle = case.data().log_rate_centre if is_choice else -np.log(np.median(np.unique(delays)))
    centres, widths = np.array([middle, 1.5 * is_choice]), np.array([3.0, 1.0 + is_choice])
    levels = {"": frame["subject"].cat.codes.to_numpy()}
    if case.factor == "session":
        cells = frame.groupby(["subject", "session"], observed=True).ngroup()
        levels[" | subject:session"] = cells.to_numpy()

    def model() -> None:
        means = numpyro.sample("means", dist.Normal(centres, widths))
        own = means
        if case.factor:
            column = frame[case.factor].cat
            effects = numpyro.sample("effects", dist.Normal(np.zeros(2), 1.0))
            own = own + (column.codes.to_numpy()[:, None] - 0.5) * effects
            means = means - effects / 2
            for name, effect in zip(names, effects, strict=True):
                numpyro.deterministic(f"{name}:{case.factor}[{column.categories[1]}]", effect)
        for suffix, codes in levels.items():
            sds = numpyro.sample(f"sds{suffix}", dist.HalfNormal(np.full(2, 3.0)))
            root = numpyro.sample(f"root{suffix}", dist.LKJCholesky(2, 2.0))
            scores = numpyro.sample(f"u{suffix}", dist.Normal(np.zeros((codes.max() + 1, 2)), 1.0))
            own = own + (scores @ (sds[:, None] * root).T)[codes]
            for name, sd in zip(names, sds, strict=True):
                numpyro.deterministic(f"sd({name}{suffix})", sd)
            numpyro.deterministic(f"cor({', '.join(names)}{suffix})", root[1, 0])
        for name, mean in zip(names, means, strict=True):
            numpyro.deterministic(name, mean)
        log_k, second = own.T
        if case.model.magnitude:
            amounts = np.log(frame["larger_amount"].to_numpy(float))
            slope = numpyro.sample("log_k:log_amount", dist.Normal(0.0, 1 / amounts.std()))
            log_k = log_k + slope * (amounts - amounts.mean())
        if is_choice:
            gains = np.log(frame["larger_amount"] / frame["smaller_amount"]).to_numpy()
            logits = jnp.exp(second) * (gains - jnp.log1p(jnp.exp(log_k) * delays))
            numpyro.sample("y", dist.Bernoulli(logits=logits), obs=frame["choice"].to_numpy())
        else:
            sigma = jnp.exp(numpyro.sample("log_sigma", dist.Normal(np.log(0.15), 1.5)))
            kept = 1 / (1 + jnp.exp(jnp.minimum(jnp.exp(second) * (log_k + np.log(delays)), 50)))
            numpyro.sample("y", dist.Normal(kept, sigma), obs=frame["value"].to_numpy())

    return model


def by_nuts(case: Case, terms: list[str]) -> tuple[pd.DataFrame, float, float, int]:
    """Each term's moments and effective draws, two CPU times, and divergences."""
    import jax
    from numpyro.diagnostics import effective_sample_size
    from numpyro.infer import MCMC, NUTS, init_to_median

    kernel = NUTS(
        numpyro_model(case, case.data().frame),
        init_strategy=init_to_median,
        target_accept_prob=case.settings[0],
    )
    # With its progress bar, a run compiles its step once, and does so in the warm-up.
    chain = MCMC(kernel, num_warmup=WARM_UP, num_samples=case.settings[1])
    first = time.process_time()
    chain.warmup(jax.random.PRNGKey(1))
    start = time.process_time()
    chain.run(jax.random.PRNGKey(2))
    draws = {name: np.asarray(x, float) for name, x in chain.get_samples().items() if name in terms}
    seconds = time.process_time() - start
    rows = {
        name: (x.mean(), x.std(), float(effective_sample_size(x[None])))
        for name, x in draws.items()
    }
    table = pd.DataFrame(rows, index=["nuts", "nuts_sd", "nuts_effective"]).T
    return table, seconds, start - first, int(chain.get_extra_fields()["diverging"].sum())


def pace(fit: md.Fit, seed: int) -> tuple[float, float]:
    """Effective draws a second, and the seconds."""
    start = time.process_time()
    effective = md.posterior(fit, seed=seed).effective_draws
    seconds = time.process_time() - start
    return effective / seconds, seconds


def peers(*names: str) -> bool:
    passed = True
    for name in names or CASES:
        case = CASES[name]
        fit = md.fit(case.model, case.data())
        # The first run loads libraries, which NUTS's sampling time leaves out too.
        post = md.posterior(fit, seed=1)
        ours = post.tidy().set_index("term")
        rate, seconds = np.median([pace(fit, seed) for seed in range(1, 1 + N_SEEDS)], axis=0)
        theirs, their_seconds, warming, n_divergent = by_nuts(case, list(ours.index))
        table = ours[["estimate", "std_error"]].join(theirs, how="inner")
        table["gap_in_sds"] = (table["estimate"] - table["nuts"]) / table["std_error"]
        noise = np.sqrt(1 / table["nuts_effective"] + 1 / post.effective_draws)
        table["gap_in_errors"] = table["gap_in_sds"] / noise
        their_rate = table["nuts_effective"].min() / their_seconds
        print(f"\n{name}\n{table.round(3).to_string()}")
        print(
            f"{post.effective_draws:.0f} effective draws in {seconds:.2f} s: {rate:.0f} a second. "
            f"NUTS, with {n_divergent} divergences, {their_rate:.2f} a second in "
            f"{their_seconds:.0f} s. Ratio {rate / their_rate:.0f}; target {case.target}. With "
            f"its compiling and warm-up, {rate / their_rate * (1 + warming / their_seconds):.0f}."
        )
        passed &= table["gap_in_errors"].abs().max() < 4 and rate >= (case.target or 0) * their_rate
    return passed


# The default priors draw many extreme studies, which are slow. The usual ones are realistic.
CALIBRATED = {
    "default": {"means": [(np.log(0.006), 3.0), (1.5, 2.0)], "effect": 1.0, "sds": [3.0, 3.0]},
    "usual": {"means": [(-5.0, 1.0), (1.5, 0.5)], "effect": 0.5, "sds": [1.5, 0.5]},
}


def one_calibration(n_subjects: int, seed: int, stated: dict) -> dict[str, float]:
    """The share of the posterior under each true value, for a truth from the priors."""
    rng, names = np.random.default_rng([n_subjects, seed]), ("log_k", "log_sensitivity")
    priors = dict(zip(names, stated["means"], strict=True)) | {"group": stated["effect"]}
    priors |= {f"sd({name})": scale for name, scale in zip(names, stated["sds"], strict=True)}
    means, effects = rng.normal(*np.transpose(stated["means"])), rng.normal(0, stated["effect"], 2)
    coefficients = dict(zip(names, means - effects / 2, strict=True))
    coefficients |= {f"{name}:group[b]": x for name, x in zip(names, effects, strict=True)}
    sds = dict(zip(names, np.abs(rng.normal(0, stated["sds"])), strict=True))
    correlation = 2 * rng.beta(2, 2) - 1
    data = two_groups(n_subjects, seed, coefficients=coefficients, sd=sds, correlation=correlation)
    truth = coefficients | {f"sd({name})": sd for name, sd in sds.items()}
    truth["cor(log_k, log_sensitivity)"] = correlation
    draws = md.posterior(md.fit(BY_GROUP, data), draws=400, seed=seed, priors=priors).draws
    return {term: float((draws[term] < value).mean()) for term, value in truth.items()}


def calibration(n_subjects: str, runs: str, priors: str = "usual") -> bool:
    shares, start = [], time.process_time()
    for seed in range(int(runs)):
        try:
            shares.append(one_calibration(int(n_subjects), seed, CALIBRATED[priors]))
            print(seed, *(f"{share:.4f}" for share in shares[-1].values()), file=sys.stderr)
        except md.MixdiscError as error:
            print(f"Run {seed} was refused: {error}")
    found = pd.DataFrame(shares)
    table = pd.DataFrame(
        {
            "uniform_p": found.apply(lambda column: stats.kstest(column, "uniform").pvalue),
            "sd_of_scores": special.ndtri(found.clip(5e-4, 1 - 5e-4)).std(),
            "covers_50": ((found - 0.5).abs() < 0.25).mean(),
            "covers_95": ((found - 0.5).abs() < 0.475).mean(),
        }
    )
    print(f"{len(found)} of {runs} runs, {n_subjects} people, {time.process_time() - start:.0f} s")
    print(table.round(3).to_string())
    return bool(table["uniform_p"].min() > 0.01 / len(table))


def timed(name: str, fit: md.Fit, draws: int) -> None:
    """The time and the checks of one posterior, and its mean rate beside the fit's."""
    start = time.process_time()
    post = md.posterior(fit, draws=draws, seed=1)
    seconds, means = time.process_time() - start, [x.marginal_means().iloc[0] for x in (post, fit)]
    print(
        f"{name}; {fit.model.title}; {fit.n_subjects} people, {fit.n_params} parameters: "
        f"{seconds:.1f} s, {post.effective_draws:.0f} of {len(post.log_weights)} effective, "
        f"k {post.pareto_k:.2f}, error {post.likelihood_error:.3f}, {post.n_tempered} tempered; "
        "mean log k",
        " against ".join(f"{x['estimate']:.3f} ({x['std_error']:.3f})" for x in means),
        f"; peak {megabytes():.0f} MB",
        flush=True,
    )


def megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


STUDIES: dict[str, Callable[[], Data]] = {
    **{name: partial(real_studies.mcq, name) for name in real_studies.MCQS},
    "wan_points": partial(real_studies.wan_points, 500),
    "kable_delay": partial(real_studies.kable, "delay", "scan1"),
    "kable_probability": partial(real_studies.kable, "probability", "scan1"),
}


def studies(*names: str) -> bool:
    """The best default candidate of each real study."""
    for name in names or STUDIES:
        data = STUDIES[name]()
        timed(name, md.compare(md.candidates(data), data).best_fit, 4000)
    return megabytes() < 700


def hard(*names: str) -> bool:
    """Posteriors that are far from normal: of 6 people, and of 31 parameters."""
    mcq, labels = real_studies.mcq(), [f"g{number:02}" for number in range(14)]
    many = md.simulate(
        BY_GROUP,
        "mcq27",
        n_subjects=140,
        covariates={"group": labels},
        coefficients={"log_k": -4.6, "log_sensitivity": 2.0},
        sd={"log_k": 1.4, "log_sensitivity": 0.7},
        seed=1,
    )
    cases = {
        "six": (md.Model("hyperbolic", magnitude=True, careless=True), first_people(mcq, 6)),
        "many": (BY_GROUP, many),
    }
    for name in names or cases:
        timed(name, md.fit(*cases[name]), 1000)
    return megabytes() < 700


if __name__ == "__main__":
    job = {"peers": peers, "calibration": calibration, "studies": studies, "hard": hard}[
        sys.argv[1]
    ]
    sys.exit(not job(*sys.argv[2:]))
