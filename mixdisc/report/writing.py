"""Writing results to a folder."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable
from pathlib import Path

import pandas as pd

from mixdisc.analysis import Study
from mixdisc.checks import as_tuple
from mixdisc.data import ChoiceData, Data, csv_bytes
from mixdisc.data.files.paths import digest
from mixdisc.errors import PlanError
from mixdisc.plots.canvas import FORMATS, rendered
from mixdisc.plots.results import results_of
from mixdisc.report.alone import Alone, account_of
from mixdisc.report.folder import claim, replacing
from mixdisc.report.gallery import Gallery
from mixdisc.report.manifest import Manifest, Origin, token
from mixdisc.report.sections import Draft, study_page
from mixdisc.report.tables import CONTENTS, LONG_TABLES, study_tables, workbook_bytes
from mixdisc.storage import dumps

PAGE, WORKBOOK, SAVED, FIGURES = "report.html", "results.xlsx", "results.json", "figures"
TEXT = "report.txt"
CSV_ROWS = 50_000


def write_report(
    study: Study | Alone,
    folder: str | os.PathLike[str],
    *,
    figures: Iterable[str] | str = (),
    excel: bool = True,
    trials: bool | None = None,
) -> Path:
    """Write report.html, the tables as CSV and results.json, and return the report's path.

    Beside it, report.txt has the findings and the methods as plain text.

    study: the result of `analyze`, or else of `correlations`, `regress`, `stability` or `power`.
    figures: also save the report's figures in `figures/`, as any of "png", "svg" and "pdf".
    excel: also write the tables to the one workbook results.xlsx.
    trials: whether to write trials.csv. By default it is written for up to 200,000 choices.

    Earlier results in the folder are replaced only once all the new ones are ready. Those
    of other answers move to `kept/`.

    Example:

        >>> data = md.read_choices("data/mcq27.csv", subject="id", instrument="mcq27", items="MCQ")
        >>> md.write_report(md.analyze(data, group="group"), "out").name
        'report.html'
    """
    if not isinstance(study, Study | Alone) or not isinstance(folder, str | os.PathLike):
        raise PlanError(
            "write_report() takes the result of analyze() and then a folder, as in "
            f"write_report(study, 'out'), but was given a {type(study).__name__} and a "
            f"{type(folder).__name__}. It also takes what correlations(), regress(), stability() "
            "and power() give."
        )
    target = Path(folder).expanduser()

    def is_input(path: Path) -> bool:
        return isinstance(study, Study) and was_read(study.data, path)

    write_results(study, target, "", is_input, figures=figures, excel=excel, trials=trials)
    return target / PAGE


def origin_of(data: Data, owner: str) -> Origin:
    answers = data.frame[["subject", data.cost, data.outcome]]
    # A sum, so that the order of the rows does not count.
    checksum = int(pd.util.hash_pandas_object(answers, index=False).to_numpy().sum())
    return Origin(owner, data.audit.sha256, token(checksum))


def was_read(data: Data, path: Path) -> bool:
    """Whether a file is a source of these data, which know names and checksums but no paths."""
    checksum = digest(path)
    if data.audit.has_read(checksum):
        return True
    items = [data.instrument.name] if isinstance(data, ChoiceData) and data.instrument else []
    names = {Path(name).name for name in (*data.audit.sources, *items)}
    return path.name in names and Manifest.read(path.parent).files.get(path.name) != checksum


def _write_table(table: pd.DataFrame, path: Path) -> None:
    """In blocks, as the text of millions of trials would take more memory than their analysis."""
    with path.open("wb") as stream:
        stream.write(csv_bytes(table.head(CSV_ROWS)))
        for start in range(CSV_ROWS, len(table), CSV_ROWS):
            block = table.iloc[start : start + CSV_ROWS]
            stream.write(csv_bytes(block).removeprefix(csv_bytes(block.head(0))))


def write_results(
    result: Study | Alone,
    folder: Path,
    owner: str,
    is_input: Callable[[Path], bool],
    *,
    figures: Iterable[str] | str = (),
    excel: bool = True,
    trials: bool | None = None,
) -> None:
    """`write_report` for a caller that knows which files the result came from."""
    kinds = list(dict.fromkeys(str(kind).lower() for kind in as_tuple(figures)))
    if unknown := [kind for kind in kinds if kind not in FORMATS]:
        raise PlanError(f"figures={unknown[0]!r} is not known. Give 'png', 'svg' or 'pdf'.")
    if trials and not isinstance(result, Study):
        raise PlanError(f"A {type(result).__name__} holds no trials. Drop trials=.")
    if isinstance(result, Study):
        origin = origin_of(result.data, owner)
    else:
        origin = Origin(owner, contents=token(dumps(result)))
    claim(folder, origin)
    gallery = Gallery()

    def files_with(tables: Iterable[str], saved: str) -> dict[str, str]:
        files = {TEXT: "the findings and the methods as plain text, to paste into a paper"}
        files |= {f"{name}.csv": CONTENTS[name] for name in tables}
        but = ", but for the trials and the draws" * any(name in LONG_TABLES for name in tables)
        files |= {WORKBOOK: f"these tables in one workbook{but}"} if excel else {}
        files |= {SAVED: f"{saved}, for mixdisc.load()"}
        return files | ({f"{FIGURES}/": "the figures of this report"} if kinds else {})

    with replacing(folder, origin, is_input) as draft:
        if isinstance(result, Study):
            tables = study_tables(result, trials)
            files = files_with(tables, "the whole analysis with its data")
            page = study_page(Draft(result, results_of(result), tables, gallery, files))
        else:
            account = account_of(result, gallery)
            tables = account.tables
            page = account.page(files_with(tables, "the whole result"))
        (draft / PAGE).write_bytes(page.html.encode())
        (draft / TEXT).write_bytes(page.text.encode())
        for name, table in tables.items():
            _write_table(table, draft / f"{name}.csv")
        if excel:
            (draft / WORKBOOK).write_bytes(workbook_bytes(tables))
        for kind in kinds:
            (draft / FIGURES).mkdir(exist_ok=True)
            for name, ax in gallery.drawn.items():
                (draft / FIGURES / f"{name}.{kind}").write_bytes(rendered(ax, kind))
        (draft / SAVED).write_bytes(dumps(result))
