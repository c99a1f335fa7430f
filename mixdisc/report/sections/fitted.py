"""The sections on the models, their effects and their checks."""

from __future__ import annotations

from functools import partial

import numpy as np
from scipy import special

from mixdisc import plots
from mixdisc.analysis.screening import is_adaptive
from mixdisc.data import ChoiceData
from mixdisc.engine.arrays import Array
from mixdisc.models.design.design import Design
from mixdisc.models.specification import MAGNITUDE
from mixdisc.notes import on_models
from mixdisc.notes.note import of_kind
from mixdisc.plots.checks import mean_residuals, residuals_by_step
from mixdisc.plots.results import Results
from mixdisc.report import summaries
from mixdisc.report.page import Part
from mixdisc.report.sections.draft import Draft, remarks_list
from mixdisc.report.wording import number
from mixdisc.text import listing

# Below this the best model's weight leaves the others a visible share.
CLEAR_WEIGHT = 0.99
NESTED = (
    "A term with “| subject:” describes how one person's conditions vary around that person's "
    "mean; the others describe how people differ. "
)
BOUNDARY = (
    "An estimate on a boundary has no standard error; study.comparison.best_fit.variances() "
    "profiles its interval."
)
NO_CHECK = (
    "There is no predictive check of people's mean answers: simulated people would meet offers "
    "that were adapted to somebody else, and so spread more widely even if the model is right."
)
NOISE = {
    "careless": "careless is the share who answer at random. ",
    "noise_scale": "noise_scale is about the SD of a typical person's points at half the amount. ",
    "noise_floor": "noise_floor is the share of that variance left at 0 and 1. ",
    "noise_df": "noise_df is low where people differ widely in noise. A value held at its "
    "lower bound has no interval. ",
}
GLOSSARY = {
    "log_k": "the log of the discount rate",
    "log_sensitivity": "the log of how closely choices follow value",
    "log_s": "the log of the curve's exponent",
    MAGNITUDE: "the log of the reward's size, centred",
    "log_rate": "the log of the rate at which a trial's rewards are worth the same, centred",
    "log_sigma": "the log of the residual SD",
    "y0": "the curve's height at the start",
    "logit_y0": "the logit of the curve's height at the start",
}


def models_section(draft: Draft) -> list[Part]:
    study, results, gallery = draft.study, draft.results, draft.gallery
    rows = study.comparison.table
    remarks = [
        f"{name}: {results.term_name(note)}"
        for name, note in rows[["model", "note"]].to_numpy()
        if note
    ]
    remarks += on_models.marks_explained(rows["note"])
    remarks += of_kind(study.notes, *on_models.NOT_TRIED)
    parts: list[Part] = [summaries.models(study), *remarks_list(remarks)]
    if rows["weight"].iloc[0] < CLEAR_WEIGHT:
        parts.append(
            gallery.add("model_weights", partial(plots.weights, study), "The weight of each model.")
        )
        caption = "The averaged population curve, beside those of the best models."
        parts.append(gallery.add("model_curves", partial(plots.model_curves, results), caption))
    return [*parts, *summaries.bootstrap(study, results)]


def _reading_of_levels(design: Design) -> str:
    if not any("[" in effect.name for effect in design.fixed):
        return ""
    formulas = [formula.fixed for formula in design.specification.formulas.values()]
    is_summed = any(factor.sum_coded for terms in formulas for term in terms for factor in term)
    if is_summed or not all(() in terms for terms in formulas):
        return " A level in brackets is coded as its formula says; these p values are not adjusted."
    return (
        " A level in brackets is compared with its factor's reference, with any factor that it is "
        "crossed with at its own reference; these p values are not adjusted."
    )


def _reading_of_coefficients(results: Results) -> str:
    data, design = results.data, results.best.design
    named = {*design.response.parameters, *design.specification.variables}
    meanings = [f"{results.term_name(n)} is {text}" for n, text in GLOSSARY.items() if n in named]
    text = "; ".join(meanings) + "." * bool(meanings) + _reading_of_levels(design)
    if design.response.is_logistic and isinstance(data, ChoiceData):
        text += (
            f" These are log odds of choosing {data.patient_name}, which steeper discounting "
            f"lowers, whereas it raises log {data.rate_symbol}."
        )
    elif design.response.curve and results.best.model.name != "hyperbolic" and "log_k" in named:
        text += (
            f" This is the curve's own {data.rate_symbol}, not the hyperbolic one of the findings."
        )
    return text


def effects_section(draft: Draft) -> list[Part]:
    study, results, tables = draft.study, draft.results, draft.tables
    best, design = study.comparison.best, results.best.design
    parts: list[Part] = []
    if study.contrasts is not None:
        parts.append(summaries.contrasts(study, study.contrasts))
    parts += summaries.two_stage(study)
    described = {
        "coefficients": (
            f"The coefficients of the best model, “{best}”.",
            _reading_of_coefficients(results),
        ),
        "variances": (
            "The spreads in the best model.",
            NESTED * design.is_nested
            + "".join(NOISE[name] for name in design.response.of_cells)
            + BOUNDARY * results.best.singular,
        ),
    }
    for name, (caption, note) in described.items():
        if name in tables and len(rows := tables[name][tables[name]["model"] == best]):
            parts.append(summaries.coefficients(results, rows, caption, note))
    return parts


def _misfit(means: Array, errors: Array) -> str:
    """Judged by Bonferroni's bound, so that a right model is doubted in 1% of studies."""
    missed = np.abs(means[np.abs(means) > -special.ndtri(0.005 / len(means)) * errors])
    if not len(missed):
        return ""
    return (
        f" It misses part of the pattern: {len(missed)} of the {len(means)} mean residuals "
        f"{'is' if len(missed) == 1 else 'are'} beyond chance, and the largest is "
        f"{number(missed.max())} of one answer's SD."
    )


def diagnostics_section(draft: Draft) -> list[Part]:
    study, results, gallery = draft.study, draft.results, draft.gallery
    fits, seed = results.fits, study.plan.seed
    states = {
        "did not converge": [name for name, fit in fits.items() if not fit.converged],
        "had a variance of 0 or a correlation of 1": [n for n, f in fits.items() if f.singular],
        "ran to a limit of the curve": [name for name, fit in fits.items() if fit.at_limit],
        "had perfectly predictable choices": [name for name, fit in fits.items() if fit.separation],
    }
    found = [f"{listing(names)} {state}." for state, names in states.items() if names]
    error = max(fit.integration_error for fit in fits.values())
    residuals = mean_residuals(results, seed)
    size = "under 0.001" if error < 1e-3 else f"{error:.2g}"
    text = (
        f"{' '.join(found) or 'Every ranked model converged to a regular maximum.'} The largest "
        f"estimated error in a log-likelihood is {size}."
        f" The figures check the best model, “{study.comparison.best}”."
    ) + _misfit(*residuals)
    caption = (
        "Mean residuals. Points beyond the grey bars show where the model expects too little "
        "(above) or too much (below). In a large study, even a slight misfit shows."
    )
    if isinstance(results.data, ChoiceData) and results.data.signed:
        caption += f" They are of choices of {results.data.patient_name}."
    by_step = partial(residuals_by_step, results, *residuals)
    parts = [text, gallery.add("residuals", by_step, caption)]
    if is_adaptive(study.data):
        return [*parts, NO_CHECK]
    caption = (
        "Predictive check. A bar that ends outside its line marks a kind of respondent who is "
        "more or less common than in studies simulated from the model."
    )
    check = partial(plots.predictive_check, results, seed=seed)
    return [*parts, gallery.add("predictive_check", check, caption)]
