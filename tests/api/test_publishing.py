"""`tabulate`, tables in Markdown and LaTeX, and what a summary shows and leaves out."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest

import steepest


@pytest.fixture(scope="module")
def panel():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(1200, 3)), columns=["x", "z", "y"])
    frame["y"] += 2 * frame["x"]
    frame["firm"], frame["year"] = np.divmod(np.arange(1200), 30)
    return frame.assign(w=rng.uniform(1, 2, 1200))


def rows_of(table):
    """The cells by the row's label, and those of the row below under "error of" that label."""
    rows, above = {}, ""
    for label, *cells in zip(*table.values(), strict=True):
        rows[label or f"error of {above}"], above = cells, label
    return rows


def test_coefficients_stand_over_their_errors(panel):
    first = steepest.fit("y ~ x | firm", panel)
    second = steepest.fit("y ~ z + x", panel).robust(panel)
    table = steepest.tabulate(first, second)
    assert list(table) == ["feature", "(1)", "(2)"]
    assert list(table["feature"][:6]) == ["(intercept)", "", "x", "", "z", ""]
    rows = rows_of(table)
    assert rows["(intercept)"][0] == rows["z"][0] == rows["error of z"][0] == ""
    coef = [float(cell) for cell in rows["x"]]
    stderr = [float(cell.strip("()")) for cell in rows["error of x"]]
    assert coef == pytest.approx([first.coef[0], second.coef[1]], rel=1e-4)
    assert stderr == pytest.approx([first.stderr[0], second.stderr[1]], rel=1e-4)
    assert rows["R-squared"] == [f"{first.r2:.4f}", f"{second.r2:.4f}"]
    assert rows["within R-squared"] == [f"{first.within_r2:.4f}", ""]


def test_each_column_says_what_its_model_is(panel):
    plain = steepest.fit("y ~ x", panel)
    absorbed = steepest.fit("z ~ x | firm + year", panel, weights="w")
    table = steepest.tabulate(
        plain,
        plain.robust(panel, kind="HC1"),
        plain.robust(panel, lags=2),
        absorbed.robust(panel, cluster=["firm", "year"]),
        steepest.fit("y ~ x", panel[:50], ridge=3),
    )
    rows = rows_of(table)
    assert rows["target"] == ["y", "y", "y", "z", "y"]
    assert rows["rows"] == ["1,200"] * 4 + ["50"]
    assert rows["absorbed"] == ["", "", "", "firm, year", ""]
    assert rows["weights"] == ["", "", "", "w", ""]
    assert rows["penalty"] == ["", "", "", "", "ridge=3"]
    assert rows["errors"] == ["classical", "HC1", "Newey-West, 2 lags", "clustered", "none"]
    assert rows["clusters"] == ["", "", "", "firm (40), year (30)", ""]
    assert rows["error of x"][-1] == "(n/a)"
    assert table.notes[-1].startswith("In (5), standard errors are undefined")


def test_each_target_has_a_column_and_every_row_prints():
    rng = np.random.default_rng(1)
    model = steepest.fit(rng.normal(size=(90, 40)), rng.normal(size=(90, 2)))
    table = steepest.tabulate(model)
    assert rows_of(table)["target"] == ["y0", "y1"]
    assert [float(cell) for cell in rows_of(table)["x7"]] == pytest.approx(model.coef[:, 7], 1e-4)
    assert "x20" in repr(table)
    assert repr(pickle.loads(pickle.dumps(table))) == repr(table)


def test_tabulate_refuses_what_it_cannot_lay_out():
    model = steepest.fit([0, 1, 2], np.arange(303.0).reshape(3, 101))
    with pytest.raises(ValueError, match="at least one"):
        steepest.tabulate()
    with pytest.raises(TypeError, match="one by one, not a list"):
        steepest.tabulate([model])
    with pytest.raises(ValueError, match="up to 100, but these have 101"):
        steepest.tabulate(model)


@pytest.mark.parametrize(
    ("name", "markdown", "latex"),
    [
        ("a|b", r"a\|b", r"a\textbar{}b"),
        (r"\input{a}", r"\\input\{a\}", r"\textbackslash{}input\{a\}"),
        ("5% & #1", r"5% &amp; \#1", r"5\% \& \#1"),
        ("$x^2$~", r"\$x\^2\$\~", r"\$x\textasciicircum{}2\$\textasciitilde{}"),
        ("<br>", "&lt;br&gt;", r"\textless{}br\textgreater{}"),
        ("[1](a)", r"[1\](a)", "{[}1{]}(a)"),
        ("*_a_b_", r"\*\_a_b\_", r"{*}\_a\_b\_"),
        ("a\nb", r"a\\nb", r"a\textbackslash{}nb"),
        ("a:b:c--d", r"a\:b:c--d", "a:b:c-{}-d"),
        ("Köln β₁", "Köln β₁", r"Köln $\beta$\textsubscript{1}"),
        ("τιμή 東京", "τιμή 東京", "τιμή 東京"),
    ],
)
def test_a_name_stays_text_in_a_header_a_cell_and_a_note(name, markdown, latex):
    table = steepest.Table({name: [name]}, [name])
    header, _, row, _, note = table.to_markdown().split("\n")
    assert (header, row, note) == (f"| {markdown} |", f"| {markdown} |", markdown)
    lines = table.to_latex().split("\n")
    assert (lines[2], lines[4], lines[-1]) == (rf"{latex} \\", rf"{latex} \\", latex)


def test_a_note_does_not_become_a_list():
    text = steepest.Table({}, ["1. a", "- b"]).to_markdown()
    assert text.split("\n\n") == [r"1\. a", r"\- b"]


def test_the_writers_keep_every_row():
    table = steepest.Table({"row": np.arange(100)})
    assert "50" not in repr(table)
    assert [line.strip("| ") for line in table.to_markdown().split("\n")[2:]] == [
        str(row) for row in range(100)
    ]
    assert table.to_latex().split("\n")[4:-2] == [rf"{row} \\" for row in range(100)]


def test_a_table_from_an_older_pickle_prints_and_writes():
    table = steepest.Table({"row": np.arange(100)})
    expected = repr(table), table.to_latex()
    del vars(table)["in_full"]
    old = pickle.loads(pickle.dumps(table))
    assert (repr(old), old.to_latex()) == expected


@pytest.mark.parametrize("source", [lambda frame: frame, lambda frame: pl.LazyFrame(dict(frame))])
def test_a_summary_names_its_formula_weights_and_clusters(panel, source):
    model = steepest.fit("y ~ x +\n    z", panel, weights="w")
    model = model.robust(source(panel), cluster=["year", "firm"])
    for each in (model, pickle.loads(pickle.dumps(model))):
        paragraphs = str(each.summary()).split("\n\n")
        assert paragraphs[1:4] == ["Formula: y ~ x + z", "Weights: w", "Clusters: year and firm"]


def test_a_summary_notes_weights_that_have_no_name(panel):
    model = steepest.fit("y ~ x", panel, weights=panel["w"].to_numpy())
    assert "Weights: unequal" in str(model.summary())


def test_a_lasso_lists_only_what_is_not_zero(panel):
    model = steepest.fit("y ~ x + z + w", panel, lasso=0.5)
    assert list(model.coef != 0) == [True, False, False]
    grid, count = str(model.summary()).split("\n\n")[3:5]
    assert [line.split()[0] for line in grid.split("\n")] == ["coef", "(intercept)", "x"]
    assert count == "Not listed: 2 features whose coefficient is zero."
    assert "\nz " in repr(model.table())


def test_many_targets_print_briefly():
    rng = np.random.default_rng(2)
    X, Y = rng.normal(size=(20, 2)), rng.normal(size=(20, 500))
    model = steepest.fit(X, Y)
    fits = steepest.fit_groups(X, Y, by=np.arange(20) % 2)
    for shown in (model, model.summary(), model.table(), model.anova(), fits):
        assert len(repr(shown)) < 2500
    assert "first 3 targets. table() has all 500." in str(model.summary())
    assert f"{model.coef[2, 1]:#.5g}" in str(model.summary())
    assert repr(fits).startswith("2 fits of 500 targets")
    assert model.table().to_markdown().count("(intercept)") == 500


def test_a_summary_has_each_target_even_without_features(panel):
    text = str(steepest.fit("y + z ~ 1 | firm", panel).summary())
    assert [line for line in text.split("\n") if "Target" in line] == ["Target y", "Target z"]


def test_a_dropped_feature_is_marked_and_not_shown_as_zero(panel):
    frame = panel.assign(total=panel["x"] + panel["z"])
    model = steepest.fit("y ~ x + z + total + w", frame, redundant="drop")
    for each in (model, pickle.loads(pickle.dumps(model))):
        assert list(each.table()["dropped"]) == [False, False, False, True, False]
        assert ["total", "dropped"] in map(str.split, str(each.summary()).split("\n"))
        assert "Dropped as redundant: 'total'." in str(each.summary())
        rows = rows_of(steepest.tabulate(each))
        assert (rows["total"], rows["error of total"]) == (["dropped"], [""])
