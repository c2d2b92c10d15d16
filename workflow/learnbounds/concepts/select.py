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
from learnbounds.concepts.options import ColumnOptions, FitOptions, check_response, given
from learnbounds.concepts.report.wording import leak_warnings
from learnbounds.support.paths import user_path
from learnbounds.tables.names import listed
from learnbounds.tables.table import MemoryTable, Table, choose_columns, faults_in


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

    The model is y = A₁B₁x + A₂B₂x and c = B₂x, with a softmax for a class. The choice is sBIC's,
    with the exact λ, capped by what noise can gain. A shrunk fit takes more units if they predict
    clearly better. Without concepts, this chooses the rank of a reduced rank regression.

    Parameters
    ----------
    inputs, outputs, concepts : arrays or data frames, or names
        Each has a row for each sample. With `data`, each is instead a list or a comma-separated
        string of column names and globs. `concepts` is optional, and may be NaN on any rows.
        A concept is a number, yes or no, or text with several levels.
    label : array or name, optional
        Classes, as text or numbers, to predict in place of `outputs`.
    data : data frame or path, optional
        The table that holds the named columns. For outputs a file is streamed, so it may exceed
        the memory.
    groups, time : array or name, optional
        For rows that belong together: a group's rows stay in one fold, and no fit sees later rows
        than it is tested on. Cross-validation alone then chooses. Without `groups`, any that an
        unused column or the rows' order shows are held out, and the result names them.
        `groups=False` says that the rows are independent.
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
        For text or gaps among the numbers, or constant or collinear columns.

    Warns
    -----
    UserWarning
        Once for each of the result's `warnings`.

    Notes
    -----
    A regression uses QR and SVD only, so inputs may be nearly collinear, and columns may have very
    different scales and large offsets.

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
    keys = {"ridge": ridge, "noise": noise, "intercept": intercept, "categorical": categorical}
    keys |= {"drop_missing": drop_missing, "drop_constant": drop_constant, **reading}
    check_response(outputs is not None, label is not None)
    roles = {
        "outputs": outputs,
        "label": label,
        "concepts": concepts,
        "groups": groups,
        "time": time,
    }
    parts = {"inputs": inputs} | given(roles)
    find_groups = groups is not False
    table: Table
    if data is None:
        options = FitOptions.parse(keys)
        table = in_memory(parts, options)
        selection = select_from_table(table, options, find_groups=find_groups)
    elif isinstance(data, str | os.PathLike):
        named, path = ColumnOptions.parse(keys | parts), user_path(data)
        with faults_in(path):
            table = open_file(path, named)
            selection = select_from_table(table, named, find_groups=find_groups)
    else:
        named = ColumnOptions.parse(keys | parts)
        table = open_named(lambda roles: in_memory(choose_columns(data, roles), named, data), named)
        selection = select_from_table(table, named, find_groups=find_groups)
    for warning in selection.warnings:
        warnings.warn(warning, stacklevel=2)
    return selection


def in_memory(parts: dict[str, Any], options: FitOptions, data: Any = None) -> MemoryTable:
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
    """See `FitTable` for the roles and `asked_for` for `tacit_dim`. `classes` renames a label's."""
    inputs, responses, *_ = table.names.values()
    columns = [*table.columns["inputs"], *table.columns.get("concepts", [])]
    fields: dict[str, Any] = {
        "inputs": inputs,
        "outputs": responses,
        "concepts": table.names.get("concepts", []),
        "input_columns": table.columns["inputs"],
        "levels": {name: table.levels[name] for name in columns if name in table.levels},
        "missing": list(options.missing),
        "not_missing": list(options.not_missing),
        "ranges": table.ranges,  # Reading the rows fills it.
    }

    def fit(rows: FitTable) -> Selection:
        if "outputs" in table.names:
            return _regress(rows, options, fields, tacit_dim)
        return _classify(rows, options, fields, tacit_dim, classes or table.classes)

    # Threads slow the many small products of a search, and only large ones gain from them.
    with THREADS.limit(limits=1 if len(inputs) < 300 else None, user_api="blas"):
        fitted = fit_with_groups(table, fit, find_groups)
    selection = fitted.result
    found = [*table.warnings, *fitted.notices, *selection.warnings]
    found += leak_warnings(selection.concept_report)
    return replace(selection, warnings=found, groups=fitted.table.groups, time=fitted.table.time)


def _regress(
    table: FitTable, options: FitOptions, fields: dict[str, Any], tacit_dim: int | None
) -> Selection:
    scan = scan_table(table, options.intercept)
    try:
        return select_for_outputs(scan, options, fields, tacit_dim)
    except NoNoiseError:
        if not are_indicators(scan.sample[:, len(table.inputs) : table.required]):
            raise
    selection = _classify(table, options, fields, tacit_dim, [])
    selection.warnings.append(
        f"{listed(table.responses)} indicate a class, and a regression on them has no noise, so "
        "they were fitted as a label."
    )
    return selection


def _classify(
    table: FitTable,
    options: FitOptions,
    fields: dict[str, Any],
    tacit_dim: int | None,
    classes: list[str],
) -> Selection:
    label = table.responses[0] if classes else "class"
    data = read_class_rows(table, classes, options.intercept)
    return select_for_label(data, options, fields | {"label": label}, tacit_dim)
