import numpy as np
import pandas as pd
import pytest
from python_calamine import CalamineWorkbook

import mixdisc as md

NUMBERS = ["estimate", "std_error", "conf_low", "conf_high", "p_value"]


def hyperbolic(terms):
    return md.Model("hyperbolic", f"log_k ~ {terms} + (1 | subject)", label=terms)


@pytest.fixture(scope="module")
def data():
    return md.simulate(
        hyperbolic("a * b"), [7, 30, 90, 365], n_subjects=32,
        covariates={"a": list("xy") * 16, "b": list("ppqq") * 8, "age": np.arange(32.0) * 7 % 32},
        coefficients={"log_k": -5, "log_k:a[y]:b[q]": 1.5, "log_sigma": -3}, sd={"log_k": 0.5},
        seed=0,
    )  # fmt: skip


@pytest.mark.parametrize(
    ("by", "label", "term"),
    [
        ("a:b", "(y - x) by (q - p)", "log_k:a[y]:b[q]"),
        ("a:age", "(y - x) by age (per unit)", "log_k:a[y]:age"),
        ("a:b:age", "(y - x) by (q - p) by age (per unit)", "log_k:a[y]:b[q]:age"),
    ],
)
def test_an_interaction_contrast_is_the_coefficient_of_that_term(data, by, label, term):
    fit = md.fit(hyperbolic(by.replace(":", " * ")), data)
    expected = fit.tidy().set_index("term").loc[term, NUMBERS].tolist()
    for table in (fit.contrasts(by), md.compare([fit]).contrasts(by)):
        assert table["contrast"].tolist() == [label]
        assert table.loc[0, NUMBERS].tolist() == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize("request_", ["a:b", "a | b", "b | a"])
def test_default_candidates_hold_the_interaction_that_a_contrast_needs(data, request_):
    options = {"contrasts": [request_], "sensitivity": "none"}
    study = md.analyze(data, group="a", covariates="b", **options)
    for fit in study.comparison.fits.values():
        assert fit.tidy()["term"].str.endswith("a[y]:b[q]").any()
    assert study.contrasts["p_value"].min() < 0.001


@pytest.mark.parametrize("request_", ["a:b", "a | b"])
def test_a_contrast_that_no_candidate_can_express_is_refused(data, request_):
    on_noise = md.Model("hyperbolic", "log_k ~ a + b + (1 | subject)", "log_sigma ~ a * b")
    with pytest.raises(md.MixdiscError, match=r"No ranked model has a term in 'a:b'.*a \* b"):
        md.analyze(data, candidates=[hyperbolic("a + b"), on_noise], contrasts=[request_])


def test_an_additive_model_has_no_interaction_to_report(data):
    with pytest.raises(md.MixdiscError, match="no term in 'a:b'"):
        md.fit(hyperbolic("a + b"), data).contrasts("a:b")
    study = md.analyze(data, candidates=[hyperbolic("a + b")], group=["a", "b"])
    assert study.contrasts["by"].tolist() == ["a", "b"]
    assert "There is no contrast of 'a:b'" in " ".join(study.notes)


def test_an_additive_model_counts_as_zero_in_the_full_average_only(data):
    comparison = md.compare([hyperbolic("a + b"), hyperbolic("a * b")], data, priors=[1e3, 1])
    own = comparison.fits["a * b"].contrasts("a:b")["estimate"][0]
    full, conditional = (comparison.contrasts("a:b", average=a) for a in ("full", "conditional"))
    assert 0.01 < comparison.weights["a * b"] < 0.99
    assert full["estimate"][0] == pytest.approx(own * comparison.weights["a * b"])
    assert conditional["estimate"][0] == pytest.approx(own)


def test_several_groups_are_crossed_through_to_the_report(data, tmp_path):
    models = md.candidates(data, group=["a", "b"], curves="hyperbolic")
    study = md.analyze(data, candidates=models, group=["a", "b"])
    assert (study.plan.group, md.Plan(group=["a"]).group) == (("a", "b"), "a")
    assert study.contrasts[["by", "within"]].to_numpy().tolist() == [
        ["a", ""], ["b", ""], ["a:b", ""],
        ["a", "b = p"], ["a", "b = q"], ["b", "a = x"], ["b", "a = y"],
    ]  # fmt: skip
    page = md.write_report(study, tmp_path).read_text("utf-8")
    assert "The effect of a depended on b" in page
    assert "a, b: y, q" in page
    labels = [text.get_text() for text in md.plot.curves(study).get_legend().get_texts()]
    assert labels == ["x, p", "x, q", "y, p", "y, q"]


@pytest.mark.parametrize("slope", ["log_rate", "log_amount"])
def test_a_slope_on_a_log_has_no_ratio(slope):
    data = md.simulate(
        md.Model("hyperbolic"), "mcq27", n_subjects=16,
        covariates={"a": list("xy") * 8, "b": list("ppqq") * 4},
        coefficients={"log_k": -4.5, "log_sensitivity": 1}, sd={"log_k": 1, "log_sensitivity": 0.2},
        seed=0,
    )  # fmt: skip
    formula = f"choice ~ log_rate + a * b * {slope} + (1 + {slope} | subject)"
    comparison = md.compare([md.Model("logistic", formula)], data)
    for result in (comparison, comparison.best_fit):
        for by in ("a", "a:b"):
            assert "ratio" not in result.contrasts(by, quantity=slope)
            assert "ratio" in result.contrasts(by)


def test_age_and_income_on_a_real_questionnaire(shared):
    book = CalamineWorkbook.from_path(shared / "data/wan_age_income.xlsx")
    header, *rows = book.get_sheet_by_name("MCQ", load_merged_cells=False).to_python()
    table = pd.DataFrame(rows, columns=header)
    table["age_group"] = np.where(table["Group"] > 2, "older", "younger")
    table["income"] = np.where(table["Group"] % 2, "lower", "higher")
    data = md.read_choices(table, subject="ID", instrument="mcq27", item="Q_ID", choice="Choice")
    wanted = ["age_group:income", "age_group | income"]
    study = md.analyze(
        data, group="age_group", covariates=["income"], contrasts=wanted, sensitivity="none"
    )
    assert study.contrasts["estimate"].tolist() == pytest.approx([0.61, 0.09, 0.70], abs=0.01)
    ends = study.contrasts.loc[0, ["conf_low", "conf_high"]].tolist()
    assert ends == pytest.approx([-0.18, 1.42], abs=0.01)
