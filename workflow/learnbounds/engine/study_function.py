"""What `@lb.study` returns: the user's function, with methods that add to the study or run it."""

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from learnbounds.engine.axes.key_errors import errors_under
from learnbounds.engine.cubes.in_memory import compute_dataset
from learnbounds.engine.cubes.lookup import explaining_missing_se
from learnbounds.engine.declaration.callbacks import keys_taken_by, required_arguments
from learnbounds.engine.declaration.parts import ClosedForm, Decorated, Plot, Summary
from learnbounds.engine.declaration.study import Study, caption_of, title_of
from learnbounds.engine.declaration.variables import Variable, complete_variables
from learnbounds.engine.statements.claim import Claim
from learnbounds.support.errors import InputError

if TYPE_CHECKING:
    import xarray as xr


class StudyFunction(Study):
    """A function under `@lb.study`. It can still be called as it was written.

    `sweep` computes a cube in memory. The methods `closed_form`, `summary`, `plot`, `claim` and
    `finding` decorate other functions, and a change to one of those costs no simulation.
    """

    def __post_init__(self) -> None:
        functools.update_wrapper(self, self.function, updated=())
        super().__post_init__()

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return self.function(*arguments, **keywords)

    def sweep(self, /, **keys: Any) -> "xr.Dataset":
        """Compute a cube in memory, in this process. Nothing is stored or reused.

        The keywords are those of a sweep in a config, which `help(lb.run)` describes: the study's
        own keys, `replicates`, `seed` and `zip`. An axis may also be a NumPy array or a Python
        range, and the seed may be a NumPy generator to draw one from. Paths are relative to the
        working folder. A check that fails is logged as a warning by the logger "learnbounds".
        """
        return compute_dataset(self, keys)

    def closed_form(
        self, *variables: Variable, dims: tuple[str, ...] | None = None, rule: str | None = None
    ) -> Callable[[Decorated], Decorated]:
        """Add variables that a formula gives. Correcting the formula costs no simulation.

        The decorated function takes the axes that it names, as arrays that broadcast, and returns
        a dict with an array for each variable. It can take only axes, so write a formula along a
        dimension that the study returns as a `summary`. An optional axis that a sweep leaves out
        is NaN, or "None" among texts, unless the function has a default for it.

            @probe.closed_form(lb.Variable("floor", "least possible error"))
            def theory(width):
                return {"floor": 1 / width}

        Parameters
        ----------
        variables
            A `Variable` for each array that the function returns.
        dims
            The axes of the variables that name none of their own. By default it is all the axes.
        rule
            The name of its Snakemake rule, if not `<study>_<function>`.
        """

        def add(function: Decorated) -> Decorated:
            with errors_under(self.name):
                complete = complete_variables(variables, dims or self.axes, self.axes)
                for argument in required_arguments(function):
                    if argument not in self.axes:
                        raise ValueError(
                            f"the formula {function.__name__} takes {argument}, but a formula may "
                            f"take only axes, which are {', '.join(self.axes)}"
                        )
                axes = keys_taken_by("closed_form", function, self.axes)
            name = rule or f"{self.name}_{function.__name__}"
            self.closed_forms.append(ClosedForm(name, function, complete, axes))
            return function

        return add

    def summary(
        self, *variables: Variable, dims: tuple[str, ...] | None = None, along: str | None = None
    ) -> Callable[[Decorated], Decorated]:
        """Add variables that are computed from the pooled cube. Changing them costs no simulation.

        The decorated function takes the cube, with each setting and `replicates` as a coordinate,
        and returns a dict with a DataArray for each variable. It may keep or reduce a dimension
        that the study returns, and `dims` needs no mention of that.

            @probe.summary(lb.Variable("excess", "error above the floor"))
            def compared(cube):
                return {"excess": cube.error - cube.floor}

        Parameters
        ----------
        variables
            A `Variable` for each array that the function returns.
        dims
            The axes of the variables that name none of their own. By default it is all the axes
            that are simulated.
        along
            The axis that the function looks along, as for a slope, if it does not work cell by
            cell. In a sweep where that axis is zipped or derived, or where other keys follow it,
            the variables are NaN.
        """
        if not self.simulation:
            raise InputError(f"{self.name}: a vectorised study has no summary; use closed_form")

        def add(function: Decorated) -> Decorated:
            with errors_under(self.name):
                complete = complete_variables(variables, dims or self.simulated_axes, self.axes)
            self.summaries.append(Summary(function, complete, along))
            return function

        return add

    def plot(self, draw: Decorated) -> Decorated:
        """Add a figure, which a run saves as `plots/<sweep>_<function>.png` and in the report.

        `draw(cube)` returns a Matplotlib Figure. The first line of its docstring is the title, and
        the rest is the caption.
        """

        def draw_own_cube(cubes: Any) -> Any:
            cube = cubes[self.name]
            with explaining_missing_se(f"the plot {draw.__name__}", cube):
                return draw(cube)

        # A figure that is defined again, as in a notebook, replaces the earlier one.
        others = [plot for plot in self.plots if plot.name != draw.__name__]
        self.plots = [*others, Plot(draw.__name__, title_of(draw), draw_own_cube, caption_of(draw))]
        return draw

    def claim(self, compare: Decorated) -> Decorated:
        """Add an inequality that each cell tests, which becomes a row of `claims.csv`.

        `compare(cube)` returns `(smaller, larger)` or `(smaller, larger, allowance)`, and the first
        line of its docstring is the statement. A cell violates the claim where `smaller` exceeds
        `larger` by more than the allowance, and is not counted where any of them is NaN. The
        default allowance of 1e-9 covers only rounding, so give one for sampling error:

            @probe.claim
            def above_floor(cube):
                "The error is at least the floor."
                return cube.floor, cube.error, 3 * cube.error_se
        """
        claim = Claim(
            name=compare.__name__,
            source=self.name,
            statement=title_of(compare),
            unit="",
            compare=compare,
        )
        self.added_claims.append(claim)
        return compare

    def finding(self, tell: Decorated) -> Decorated:
        """Add a sentence to the study's section of the report. `tell(cube)` returns it."""
        self.added_findings.append(tell)
        return tell
