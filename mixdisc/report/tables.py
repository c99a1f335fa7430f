"""A study's tables in full, as CSV files and as one workbook."""

from __future__ import annotations

import io
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from datetime import datetime
from functools import partial
from itertools import count
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import xlsxwriter
from xlsxwriter.format import Format
from xlsxwriter.worksheet import Worksheet

from mixdisc.analysis import Study
from mixdisc.data.keys import as_in_data, beside
from mixdisc.errors import ComparisonError, MixdiscError
from mixdisc.inference.coefficients import wald_coefficients
from mixdisc.inference.variances import wald_variances
from mixdisc.relations import Regression
from mixdisc.selection.averaging.average import ALMOST_NONE
from mixdisc.selection.averaging.terms import averaged_coefficients

Writer = Callable[..., int]

EXCEL_ROWS, BLOCK_ROWS = 1_048_575, 2000
# About 30 MB of CSV, which takes two seconds to write.
MOST_TRIALS = 200_000
# Programs read these, and a workbook would take several times as long to write.
LONG_TABLES = ("trials", "plausible_values")
CONTENTS = {
    "subjects": "each person's averaged rates, flags and classical scores",
    "means": "the mean rate and ED50 of each cell of the design",
    "models": "the ranking of the models",
    "coefficients": "the coefficients of every model",
    "averaged_coefficients": "coefficients averaged among the models of each curve",
    "variances": "the SDs and correlations of every model's random effects, and its noise",
    "contrasts": "the model-averaged contrasts",
    "two_stage": "the same contrasts, from a hyperbola for each person alone",
    "posterior": "the best model's posterior means and credible intervals",
    "posterior_contrasts": "the contrasts in that posterior",
    "bayes_factors": "the evidence for each effect against none",
    "priors": "the priors of that posterior",
    "regressions": "the regressions of outcomes on true rates",
    "retest": "the stability of true rates between sessions",
    "correlations": "the correlation of true rates in every two tasks",
    "power": "the power at each size that was simulated",
    "power_curve": "the smoothed power at other sizes too",
    "plausible_values": "draws of each person's true rate",
    "trials": "every trial, with both options' subjective values",
    "sensitivity": "the main results under other ways of treating doubtful answers",
    "sensitivity_contrasts": "the contrasts in each of those analyses",
    "bootstrap_models": "how often each model won in the resamples",
    "bootstrap_estimates": "the bootstrap's intervals",
    "left_out": "every row of the source that lost an answer, and why",
}


def _by_model(tables: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    filled = {name: table for name, table in tables.items() if len(table)} or tables
    return pd.concat(filled, names=["model"]).reset_index("model").reset_index(drop=True)


def _spelled(study: Study, table: pd.DataFrame, first_result: str) -> pd.DataFrame:
    """With a factor that is coded in numbers spelled as in the file."""
    keys = table.loc[:, :first_result].iloc[:, :-1]
    measures = set(study.plan.covariates) - set(study.plan.groups)
    for title, name in zip(keys, as_in_data(keys, study.data.frame), strict=True):
        if keys[title].dtype.kind == "f" and name not in measures:
            table[title] = keys[title].map(partial(study.data.level_name, name), na_action="ignore")
    return table


def _means(study: Study) -> pd.DataFrame | None:
    """None for a regression without a population rate, or for factors with too many cells."""
    with suppress(MixdiscError):
        return _spelled(study, study.means, "estimate")
    return None


def _averaged_coefficients(study: Study) -> pd.DataFrame | None:
    """None where a model that matters has no finite coefficient, or factors are coded apart."""
    comparison = study.comparison
    fits = comparison.own_fits("A report")[0]
    finite = {name: fit for name, fit in fits.items() if not fit.separation}
    if comparison.weights.drop(list(finite)).sum() < ALMOST_NONE:
        with suppress(ComparisonError):
            logs = comparison.log_weights[list(finite)]
            return averaged_coefficients(finite, logs, None, study.plan.level, "subjects")
    return None


def saying_h(table: pd.DataFrame) -> pd.DataFrame:
    """Names are the same for every task, so a table that holds log_k says what it is."""
    texts = [
        *table,
        *(text for name in ("term", "result", "parameter") for text in table.get(name, ())),
    ]
    if not any("log_k" in str(text) for text in texts):
        return table
    return beside(table, pd.DataFrame({"k_stands_for": ["h"] * len(table)}))


def regression_table(results: Iterable[Regression], level: float) -> pd.DataFrame:
    tables = {(each.formula, each.family): each.tidy(level) for each in results}
    names = ["formula", "family"]
    return pd.concat(tables, names=names).reset_index(names).reset_index(drop=True)


def has_many_trials(study: Study) -> bool:
    return study.data.outcome == "choice" and len(study.data.frame) > MOST_TRIALS


def _trials(study: Study, is_wanted: bool | None) -> pd.DataFrame | None:
    """Unless they are asked for, only of choices, with a curve, and not too many."""
    if is_wanted is None and not has_many_trials(study):
        with suppress(MixdiscError):
            return study.trials(shareable=True)
    return study.trials(shareable=True) if is_wanted else None


def _further_tables(study: Study) -> dict[str, pd.DataFrame | None]:
    level, posterior, draws = study.plan.level, study.posterior, study.plausible_draws
    return {
        "two_stage": study.two_stage,
        "posterior": posterior.tidy(level=level) if posterior else None,
        "posterior_contrasts": study.posterior_contrasts,
        "bayes_factors": study.bayes_factors,
        "priors": posterior.priors if posterior else None,
        "regressions": regression_table(study.regressions, level) if study.regressions else None,
        "retest": study.stability.table if study.stability else None,
        "plausible_values": None if draws is None else _spelled(study, draws.copy(), "draw"),
    }


def study_tables(study: Study, trials: bool | None = None) -> dict[str, pd.DataFrame]:
    """By the names in CONTENTS. A table with nothing in it is left out."""
    comparison, level, bootstrap = study.comparison, study.plan.level, study.bootstrap
    fits = comparison.own_fits("A report")[0]
    # A separated coefficient's one-sided interval needs a slow profile, which is worth its time
    # only for the model that the report presents.
    coefficients = {
        name: wald_coefficients(fit.estimate, level, "subjects") for name, fit in fits.items()
    }
    coefficients[comparison.best] = fits[comparison.best].tidy(level=level)
    tables = {
        "subjects": _spelled(study, study.subjects(), "log_k_effective"),
        "means": _means(study),
        "models": comparison.table,
        "coefficients": _by_model(coefficients),
        "averaged_coefficients": _averaged_coefficients(study),
        "variances": _by_model(
            {name: wald_variances(fit.estimate, level) for name, fit in fits.items()}
        ),
        "contrasts": study.contrasts,
        **_further_tables(study),
        "trials": _trials(study, trials),
        "sensitivity": study.sensitivity.table,
        "sensitivity_contrasts": study.sensitivity.contrasts,
        "bootstrap_models": bootstrap.models if bootstrap else None,
        "bootstrap_estimates": bootstrap.estimates if bootstrap else None,
        "left_out": study.data.audit.left_out_rows,
    }
    filled = {name: table for name, table in tables.items() if table is not None and len(table)}
    if study.data.task == "probability":
        return {name: saying_h(table) for name, table in filled.items()}
    return filled


def _cells(sheet: Worksheet, values: pd.Series) -> tuple[list[Writer | None], list[object]]:
    """Each cell's writer and value. It goes by the column's type, so no text becomes a formula."""
    kind, is_blank = values.dtype.kind, values.isna().to_numpy()
    if kind not in "biuf":
        texts = np.where(is_blank, "", np.array([str(cell) for cell in values.tolist()], object))
        return [sheet.write_string if text else None for text in texts], texts.tolist()
    typed = sheet.write_boolean if kind == "b" else sheet.write_number
    writers, cells = [None if blank else typed for blank in is_blank.tolist()], values.tolist()
    for row in np.flatnonzero(np.isinf(values.to_numpy(float, na_value=0))):
        writers[row], cells[row] = sheet.write_string, str(cells[row])
    return writers, cells


def _fill(sheet: Worksheet, table: pd.DataFrame, bold: Format) -> None:
    sheet.freeze_panes(1, 1)
    for column, (title, values) in enumerate(table.items()):
        texts = [] if values.dtype.kind in "biuf" else values.iloc[:100].tolist()
        width = max(len(str(text)) for text in (title, *texts))
        sheet.set_column(column, column, min(max(width + 2, 10), 50))
        sheet.write_string(0, column, str(title), bold)
    for start in range(0, len(table), BLOCK_ROWS):
        block = table.iloc[start : start + BLOCK_ROWS]
        writers, cells = zip(*(_cells(sheet, values) for _, values in block.items()), strict=True)
        by_row = zip(zip(*writers, strict=True), zip(*cells, strict=True), strict=True)
        for row, own in enumerate(by_row, start + 1):
            for column, write, cell in zip(count(), *own):
                if write:
                    write(row, column, cell)


def workbook_bytes(tables: Mapping[str, pd.DataFrame]) -> bytes:
    """A sheet for each table, and further ones for a table with more rows than a sheet holds."""
    stream = io.BytesIO()
    # Rows go to a scratch file as they come, so memory does not grow with the study.
    with (
        TemporaryDirectory(ignore_cleanup_errors=True) as scratch,
        xlsxwriter.Workbook(stream, {"constant_memory": True, "tmpdir": scratch}) as book,
    ):
        # With a fixed date, the same results give the same file.
        book.set_properties({"created": datetime(1980, 1, 1)})
        bold = book.add_format({"bold": True, "bottom": 1})
        for name in (name for name in tables if name not in LONG_TABLES):
            table = tables[name]
            for part, start in enumerate(range(0, len(table), EXCEL_ROWS), 1):
                sheet = book.add_worksheet(name if part == 1 else f"{name} {part}")
                _fill(sheet, table.iloc[start : start + EXCEL_ROWS], bold)
    return stream.getvalue()
