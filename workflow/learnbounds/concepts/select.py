"""`select_model`: opens a user's table, and sends it to the regression or to the classifier."""

import os
import warnings
from dataclasses import replace
from typing import Any

from learnbounds.concepts.choose.grouping import fit_with_groups
from learnbounds.concepts.choose.label import select_for_label
from learnbounds.concepts.choose.outputs import select_for_outputs
from learnbounds.concepts.choose.selection import Selection
from learnbounds.concepts.fit.checks import NoNoiseError
from learnbounds.concepts.fit.class_rows import are_indicators, read_class_rows
from learnbounds.concepts.fit.scan import THREADS, scan_table
from learnbounds.concepts.fit.table import FitTable
from learnbounds.concepts.opening import OPTIONAL_ROLES, open_file, open_named
from learnbounds.concepts.options import ColumnOptions, FitOptions, check_response, given_roles
from learnbounds.concepts.report.wording import leak_warnings
from learnbounds.support.paths import user_path
from learnbounds.tables.names import listed
from learnbounds.tables.table import MemoryTable, Table, choose_columns, faults_in

# Threads slow the many small products of a search. Only tables with this many inputs gain by them.
_INPUTS_FOR_THREADS = 300


def select_model(
    inputs: Any,
    outputs: Any = None,
    concepts: Any = None,
    *,
    label: Any = None,
    data: Any = None,
    groups: Any = None,
    time: Any = None,
    ridge: str | float | None = None,
    noise: str = "full",
    intercept: bool = True,
    drop_missing: bool = False,
    drop_constant: bool = False,
    categorical: Any = (),
    **reading: Any,
) -> Selection:
    """Choose the number of tacit units of a linear PCBM, and fit it.

    The model is y = A₁B₁x + A₂B₂x and c = B₂x, plus intercepts. For a class, y enters a softmax.
    The choice is sBIC's, with the exact λ, capped by what noise can gain. A shrunk fit takes more
    units if they predict clearly better. `Selection` explains these rules. Without concepts, this
    chooses the rank of a reduced rank regression.

    Parameters
    ----------
    inputs, outputs, concepts : arrays or data frames, or names
        Each has a row for each sample. With `data`, each is instead a list or a comma-separated
        string of column names and globs. `concepts` is optional. A concept is a number, yes or no,
        or text with several levels. It may be NaN on any rows, which still inform the outputs.
    label : array or name, optional
        Classes, as text or numbers, to predict in place of `outputs`. With `data`, it may also name
        several columns of 0 and 1 that have at most one 1 in a row.
    data : data frame or path, optional
        The table that holds the named columns. For outputs a file is streamed, so it may exceed
        the memory.
    groups : array, name or False, optional
        Each group's rows stay in one fold, and cross-validation alone then chooses. By default the
        table is searched for groups, as the notes explain. False says that rows are independent.
    time : array or name, optional
        The first third of the rows only trains, and each later period is tested on a fit to all
        before it. Cross-validation alone then chooses. If the errors wander, as random walks do,
        a unit must also hold at many frequencies.
    ridge : "auto" or float, optional
        The penalty on the weights of standardised columns. By default and with "auto", it is the
        one that predicts best, which for a regression may be 0. 0 forbids a penalty. Unlike
        "auto", the default refuses a regression's constant or collinear columns.
    noise : {"full", "unit"}
        "full" estimates the noise covariance of the outputs and concepts, so the choice does not
        depend on their units. "unit" takes it to be the identity.
    intercept : bool
        Whether each output and concept has an intercept.
    drop_missing : bool
        Leave out and count rows that lack an input, output or label, instead of refusing them.
    drop_constant : bool
        Give constant inputs no weight, instead of refusing them. A shrunk fit always does.
    categorical : names or "auto"
        The inputs to dummy-code; "auto" means all that hold text.
    **reading
        How to read the table, such as `missing` or `sheet`, as for `learnbounds select`.

    Returns
    -------
    Selection
        The scores, the `best` number, its fitted `model` and the `concept_report`.

    Raises
    ------
    InputError
        For text or missing values among the numbers, a likely code for a missing value, a column in
        two roles, a concept with no value, or a label with one class. A regression also refuses
        columns that are constant, or collinear to 14 digits, unless `ridge` asks for a penalty, the
        rows are too few, or they belong together. Outputs that are collinear because they indicate
        a class are fitted as a label.

    Warns
    -----
    UserWarning
        Once for each of the result's `warnings`. These tell of groups that were found, concepts
        that leak, columns that look categorical or are nearly collinear, a classifier that does
        not beat the base rate, and more.

    Notes
    -----
    **Groups.** sBIC takes rows to be independent, and would find units in the noise of a patient's
    repeated visits. So without `groups`, the table is searched for rows that are alike in both
    their inputs and their errors. What is found is held out, and the result's `groups` names it:

    - Rows that share a value of an unused column of text or whole numbers, or of a data frame's
      index. A row with no value is a group of its own.
    - Rows that recur at a fixed step, as in a table that is sorted by wave. If the step varies, as
      when people miss waves, the table is refused until `groups` is given.
    - Neighbouring rows, as in a series or a table that is sorted by person. A tenth of the table,
      or of each class if it is sorted by class, is held out at a time, and the fit sees neither of
      the tenths beside it.

    Sorting by an input, an output or the label does not make rows alike. Fewer than five groups are
    strata, such as the sexes, and are not held out. Neighbours that are only a little alike are
    left alone if the relation is too strong to come from that, so the reported error can then be a
    little low. For independent rows, the result does not depend on their order: exactly in a small
    table, and up to rounding in one that is streamed.

    Give `groups` or `time` when you know them, because the search has limits:

    - It cannot see groups that neither a column nor the order shows, such as shuffled copies.
    - It often misses waves that many people have skipped, unless a column names the people.
    - It holds out one grouping. Of two that cross, it takes the one with the larger effect.
    - It tests up to 40 unused columns, from the first and last 100. A long table is searched in its
      first 50,000 rows or million values, which must hold two waves for a step to show. A sample of
      the rest is searched for neighbours, and in up to four columns that the first rows could not
      judge. If that finds groups, the table is read again.

    **Few rows.** A regression's likelihood needs as many rows as columns, plus one for the
    intercept; with "unit" noise, only the inputs count. If some rows lack a concept, twice that
    many must have every concept. Otherwise the fit is shrunk, with a warning. So it is if the
    patterns of missing concepts, times (outputs + concepts)², are more than 20,000.

    **Levels.** A column holds text if its first 200 rows have no number, so a misprint stays an
    error. A concept of yes and no, or of y and n, becomes 1 and 0. A concept of other text gets a 0
    or 1 for every level, and those are set together in an intervention. It must be named in
    `categorical` if it is labelled only after those rows, if its levels are numbers with one unit,
    such as 45%, or if one of them is "?" or ".". Levels and classes are sorted. 2 and 2.0 are one
    level, and 01 and 1 are two. Spellings that differ only in case, or by a closing point, comma or
    semicolon, are one level unless `keep_case` names the column. Groups' names always ignore case.

    **Limits.** Relations are taken to be linear, and concepts to be missing at random. Nothing
    checks that. With missing concepts or a class, a search may find only a local maximum.

    A regression of p columns, at most 5,000, takes time rows × p² + p³. Its memory is about 10 p²
    numbers for each pattern of missing concepts, however many the rows. It uses QR and SVD only, so
    inputs may be nearly collinear, and columns may have very different scales and large offsets. A
    column's largest value must be between 10⁻¹²⁰ and 10¹²⁰ in size.

    A classifier holds up to 10⁸ values and 500 classes in memory. It seeks the likelihood's maximum
    only up to 3,000 weights, which are inputs × (classes − 1 + concepts). There is no maximum if
    the inputs separate a class or a binary concept, even partly.

    Examples
    --------
    >>> import numpy as np
    >>> rng = np.random.default_rng(0)
    >>> x = rng.normal(size=(500, 6))
    >>> y = x[:, :2] @ rng.normal(size=(2, 4)) + rng.normal(size=(500, 4))
    >>> c = x[:, 0] + 0.1 * rng.normal(size=500)
    >>> select_model(x, y).best, select_model(x, y, c).best
    (2, 1)
    >>> select_model(x, label=np.where(y[:, 0] > 0, "high", "low")).model.classes
    ['high', 'low']
    """
    check_response(outputs is not None, label is not None)
    keys = {
        "ridge": ridge,
        "noise": noise,
        "intercept": intercept,
        "categorical": categorical,
        "drop_missing": drop_missing,
        "drop_constant": drop_constant,
        **reading,
    }
    roles = {
        "outputs": outputs,
        "label": label,
        "concepts": concepts,
        "groups": groups,
        "time": time,
    }
    parts = {"inputs": inputs} | given_roles(roles)
    selection = _select(parts, data, keys, find_groups=groups is not False)
    for warning in selection.warnings:
        warnings.warn(warning, stacklevel=2)
    return selection


def _select(parts: dict[str, Any], data: Any, keys: dict[str, Any], find_groups: bool) -> Selection:
    """Open the table and fit it. `parts` has each role's values, or its names in the `data`."""
    if data is None:
        options = FitOptions.parse(keys)
        return select_from_table(memory_table(parts, options), options, find_groups=find_groups)
    named = ColumnOptions.parse(keys | parts)
    if isinstance(data, str | os.PathLike):
        path = user_path(data)
        with faults_in(path):
            return select_from_table(open_file(path, named), named, find_groups=find_groups)
    table = open_named(lambda roles: memory_table(choose_columns(data, roles), named, data), named)
    return select_from_table(table, named, find_groups=find_groups)


def memory_table(parts: dict[str, Any], options: FitOptions, data: Any = None) -> MemoryTable:
    """A table of each role's values. The other columns of any `data` may show groups."""
    table = MemoryTable(parts, options, may_be_missing=OPTIONAL_ROLES, data=data)
    return table.requiring(role for role in table.names if role not in OPTIONAL_ROLES)


def select_from_table(
    table: Table,
    options: FitOptions,
    tacit_dim: int | None = None,
    classes: list[str] | None = None,
    *,
    find_groups: bool,
) -> Selection:
    """`select_model` for a table that is already open, with the roles that `FitTable` needs.

    The concept report is on `tacit_dim` units, or by default on the best number. `classes` gives
    other names to the label's classes.
    """
    model_fields = _model_fields(table, options)

    def fit(rows: FitTable) -> Selection:
        if "outputs" in table.names:
            return _regress(rows, options, model_fields, tacit_dim)
        return _classify(rows, options, model_fields, tacit_dim, classes or table.classes)

    threads = 1 if len(table.names["inputs"]) < _INPUTS_FOR_THREADS else None
    with THREADS.limit(limits=threads, user_api="blas"):
        fitted = fit_with_groups(table, fit, find_groups)
    selection = fitted.result
    all_warnings = [
        *table.warnings,
        *fitted.notices,
        *selection.warnings,
        *leak_warnings(selection.concept_report),
    ]
    return replace(
        selection, warnings=all_warnings, groups=fitted.table.groups, time=fitted.table.time
    )


def _model_fields(table: Table, options: FitOptions) -> dict[str, Any]:
    """The fields that every `FittedModel` of this table shares."""
    inputs, responses, *_ = table.names.values()
    columns = [*table.columns["inputs"], *table.columns.get("concepts", [])]
    return {
        "inputs": inputs,
        "outputs": responses,
        "concepts": table.names.get("concepts", []),
        "input_columns": table.columns["inputs"],
        "levels": {name: table.levels[name] for name in columns if name in table.levels},
        "missing": list(options.missing),
        "not_missing": list(options.not_missing),
        "ranges": table.ranges,  # This is filled as the rows are read.
    }


def _regress(
    table: FitTable, options: FitOptions, model_fields: dict[str, Any], tacit_dim: int | None
) -> Selection:
    scan = scan_table(table, options.intercept)
    try:
        return select_for_outputs(scan, options, model_fields, tacit_dim)
    except NoNoiseError:
        if not are_indicators(scan.sample[:, len(table.inputs) : table.n_required]):
            raise
    selection = _classify(table, options, model_fields, tacit_dim, classes=[])
    selection.warnings.append(
        f"{listed(table.responses)} indicate a class, and a regression on them has no noise, so "
        "they were fitted as a label."
    )
    return selection


def _classify(
    table: FitTable,
    options: FitOptions,
    model_fields: dict[str, Any],
    tacit_dim: int | None,
    classes: list[str],
) -> Selection:
    """If `classes` is empty, the response is a column of 0 and 1 for each class."""
    label = table.responses[0] if classes else "class"
    data = read_class_rows(table, classes, options.intercept)
    return select_for_label(data, options, model_fields | {"label": label}, tacit_dim)
