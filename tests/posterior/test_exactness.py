"""The sample against results that were found in other ways."""

import json

import numpy as np
import pytest
from independent import people, read_choices, read_values, value_table
from scipy import special, stats
from studies_on_disk import real_study

import mixdisc as md
from mixdisc.engine.draws.likelihood import Likelihoods
from mixdisc.engine.integrate.settling import settle
from mixdisc.errors import ModelError
from mixdisc.inference.posterior import sampler, weights
from mixdisc.inference.posterior.proposal import Proposal

pytestmark = pytest.mark.slow


def errors_of(found, problem, values):
    alone = [settle(problem, each).unit_log_lik @ problem.counts for each in values[:40]]
    return found.log_lik[:40] - alone


@pytest.mark.parametrize("number", [0, 1])
def test_the_reference_posteriors(shared, number):
    known = json.loads((shared / "reference" / "posterior_fits.json").read_text())[number]
    data = real_study(shared, "veillard_mcq27.csv")
    subjects = data.frame["subject"]
    data = data.subset(subjects.isin(subjects.unique()[: known["n_subjects"]]).to_numpy())
    post = md.posterior(md.fit(md.Model("hyperbolic"), data), seed=1)
    table, sds = post.tidy(), np.array(known["sd"])
    assert (np.abs(table["estimate"] - known["mean"]) < 0.1 * sds).all()
    assert (np.abs(table["std_error"] - sds) < 0.1 * sds).all()
    assert post.log_evidence == pytest.approx(known["log_evidence"], abs=0.1)
    assert post.effective_draws > 2500


def test_five_peoples_points_against_a_grid_over_everything():
    rng = np.random.default_rng(2)
    table = value_table(rng, people(rng, 5, {"log_k": -4.0}, {"log_k": 0.8}), sigma=0.15)
    post = md.posterior(md.fit(md.Model("hyperbolic"), read_values(table)), seed=1)

    rates, means = np.arange(-22, 14, 0.05), np.arange(-10, 2, 0.1)
    sds, log_sigmas = np.arange(0.04, 9, 0.08), np.arange(-3, -0.8, 0.05)
    delays = np.unique(table["delay"])
    points = table.pivot(index="subject", columns="delay", values="value").to_numpy()
    errors = points[:, None] - 1 / (1 + np.exp(rates)[:, None] * delays)
    by_rate = stats.norm.pdf(errors[:, None], 0, np.exp(log_sigmas)[:, None, None]).prod(axis=3)
    population = 0.05 * stats.norm.pdf(rates[:, None, None], means[:, None], sds)
    # [power, person, sigma, mean, SD]
    own = np.array([np.tensordot(by_rate * rates**power, population, 1) for power in range(3)])
    joint = own[0].prod(axis=0) * stats.halfnorm.pdf(sds, 0, 3) * 0.1 * 0.08 * 0.05
    joint *= stats.norm.pdf(means, -np.log(np.median(delays[delays > 0])), 3)[:, None]
    joint *= stats.norm.pdf(log_sigmas, np.log(0.15), 1.5)[:, None, None]
    assert post.log_evidence == pytest.approx(np.log(joint.sum()), abs=0.03)
    assert post.log_evidence_error < 0.03

    joint /= joint.sum()
    found = post.tidy().set_index("term")
    grids = np.meshgrid(log_sigmas, means, sds, indexing="ij")
    for term, grid in zip(["log_sigma", "log_k", "sd(log_k)"], grids, strict=True):
        mean = (joint * grid).sum()
        sd = np.sqrt((joint * (grid - mean) ** 2).sum())
        assert found.loc[term, "estimate"] == pytest.approx(mean, abs=0.06 * sd)
        assert found.loc[term, "std_error"] == pytest.approx(sd, rel=0.06)
    high = np.interp(0.975, joint.sum(axis=(0, 1)).cumsum(), sds + 0.04)
    assert found.loc["sd(log_k)", "conf_high"] == pytest.approx(high, rel=0.05)
    first, second = (own[1:] / np.maximum(own[0], 1e-300) * joint).sum(axis=(2, 3, 4))
    subjects = post.subjects("log_k")
    assert subjects["estimate"].to_numpy() == pytest.approx(first, abs=0.03)
    assert subjects["std_error"].to_numpy() == pytest.approx(np.sqrt(second - first**2), rel=0.05)


@pytest.mark.parametrize(
    "model",
    [
        md.Model("hyperbolic", "log_k ~ age + (1 | subject)"),
        md.Model("exponential", magnitude=True, careless=True),
    ],
    ids=lambda model: model.title,
)
@pytest.mark.parametrize("seed", [1, 2], ids=["plain", "two rules err alike"])
def test_the_likelihood_holds_far_from_the_maximum(model, data, seed):
    """With SDs from almost 0 to wide, and correlations up to almost 1."""
    fit, rng, size = md.fit(model, data), np.random.default_rng(seed), 200
    coefficients = fit.coefficients * rng.normal(1, 0.05, (size, len(fit.coefficients)))
    first, second = np.exp(rng.uniform(-4, [[1.2], [0.3]], (2, size)))
    angles = rng.uniform(0, np.pi, size)
    factors = [first, 0 * first, second * np.cos(angles), second * np.sin(angles)]
    values, problem = np.column_stack([coefficients, *factors]), fit.design.unscaled
    found = Likelihoods(problem, values, np.zeros(size), int)
    # These offsets make every draw count.
    found = Likelihoods(problem, values, -found.log_lik, int)
    assert found.check(rng) < 0.05
    assert np.sqrt(np.mean(errors_of(found, problem, values) ** 2)) < 0.05


def test_the_likelihood_holds_where_a_prior_keeps_people_in_their_tails(data):
    fit = md.fit(md.Model("hyperbolic", "log_k ~ age + (1 | subject)"), data)
    values, problem = (
        md.posterior(fit, draws=400, priors={"sd": 0.05}).equal_values,
        fit.design.unscaled,
    )
    offsets = -Likelihoods(problem, values, np.zeros(400), int).log_lik
    found = Likelihoods(problem, values, offsets, int)
    found.check(np.random.default_rng(1))
    # This bounds the error of the log evidence.
    assert np.abs(errors_of(found, problem, values)).mean() < 0.05


def test_a_rule_that_is_wrong_is_found_out(fit, monkeypatch):
    from mixdisc.engine.draws import likelihood

    right, problem = likelihood.by_products, fit.design.unscaled

    def wrong(rule, anchor, values):
        log_lik, *doubts = right(rule, anchor, values)
        return log_lik + 1.0 * (len(values) > 10), *doubts

    monkeypatch.setattr(likelihood, "by_products", wrong)
    rng = np.random.default_rng(1)
    values = fit.estimates * rng.normal(1, 0.01, (30, len(fit.estimates)))
    found = Likelihoods(problem, values, np.zeros(30), int)
    found.check(rng)
    alone = [settle(problem, each).unit_log_lik @ problem.counts for each in values]
    assert found.log_lik == pytest.approx(alone, abs=0.02)


def test_a_bad_sample_is_refused(data, monkeypatch):
    narrow = Proposal.around(np.full(3, 1.0), 0.001 * np.eye(3))
    monkeypatch.setattr(Proposal, "around", lambda *_: narrow)
    monkeypatch.setattr(Proposal, "fitted", lambda *_: narrow)
    fit = md.fit(md.Model("logistic", "choice ~ log_rate + (1 | subject)"), data)
    with pytest.raises(ModelError, match=r"could not be sampled well.*Pareto k"):
        md.posterior(fit, draws=400)


def test_tempering_finds_the_posterior_from_a_poor_start(data, monkeypatch):
    fit = md.fit(md.Model("logistic", "choice ~ log_rate + (1 | subject)"), data)
    usual = md.posterior(fit, draws=1000)
    monkeypatch.setattr(sampler, "peak", lambda space, _: (np.zeros(3), np.eye(3)))
    tempered = md.posterior(fit, draws=1000)
    assert (usual.n_tempered, tempered.n_tempered > 0) == (0, True)
    assert tempered.log_evidence == pytest.approx(usual.log_evidence, abs=0.08)


def test_a_separated_group_gets_a_finite_posterior_and_a_note(table):
    waiting = table.assign(choice=table["choice"].where(table["group"] == "a", 1))
    model = md.Model("logistic", "choice ~ group + log_rate + (1 | subject)")
    post = md.posterior(md.fit(model, read_choices(waiting)), draws=1000)
    assert post.fit.separation
    assert "rests_on_priors" in [note.kind for note in post.notes]
    assert 0 < post.tidy().set_index("term").loc["group[b]", "conf_low"] < 15


@pytest.mark.parametrize("shape", [-0.3, 0.3, 0.9])
def test_pareto_k_finds_the_shape_of_a_tail(shape):
    draws = stats.genpareto.ppf((np.arange(20_000) + 0.5) / 20_000, shape)
    assert weights.pareto_k(np.log(draws)) == pytest.approx(shape, abs=0.03)
    assert sampler.is_good(np.log(draws), 400) == (shape < 0.7)


def test_a_fitted_proposal_draws_from_its_own_density():
    rng = np.random.default_rng(1)
    first = rng.gamma(4, 0.5, 3000)
    funnel = np.column_stack([first * rng.standard_normal(3000) + first**2 / 4, first])
    proposal = Proposal.fitted(funnel, np.full(3000, 1 / 3000), np.array([1, 0]), rng)
    x, y = (draws := proposal.draw(40_000, rng)).T
    exact = stats.gamma.logpdf(y, 4, scale=0.5) + stats.norm.logpdf(x, y**2 / 4, np.abs(y))
    log_weights = exact - proposal.log_density(draws)
    assert special.logsumexp(log_weights) == pytest.approx(np.log(40_000), abs=0.01)
    assert weights.effective_draws(log_weights) > 0.8 * 40_000
