"""Opens the netCDF files of products, for the stages that read them."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path

import xarray as xr


@contextmanager
def opened(paths: Mapping[str, Path]) -> Iterator[dict[str, xr.Dataset]]:
    """Open the files as lazy datasets that keep nothing in memory, since a cube may be very large.

    A number stays a number, even if its units are those of a time.
    """
    with ExitStack() as stack:
        yield {
            name: stack.enter_context(
                xr.open_dataset(path, engine="netcdf4", cache=False, decode_times=False)
            )
            for name, path in paths.items()
        }
