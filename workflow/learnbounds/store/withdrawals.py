"""The stored rows that a study no longer stands by: see `withdrawn` in `lb.study`."""

import numpy as np

from learnbounds.engine.study import Study
from learnbounds.store.inputs import Header
from learnbounds.store.shards import Shard
from learnbounds.support.arrays import Bools
from learnbounds.support.errors import InputError

# A shard's header lists the reasons that its study had declared. They do not apply to it, so a row
# that has been computed again is not withdrawn a second time.
MADE_AFTER = "made_after"


def withdrawn_rows(study: Study, shard: Shard, header: Header) -> dict[str, Bools]:
    """Each reason that applies to some rows of the shard, with those rows."""
    assert study.simulation is not None
    known = header.get(MADE_AFTER, ())
    newer = {reason: f for reason, f in study.simulation.withdrawn.items() if reason not in known}
    if not newer:
        return {}
    count = len(next(iter(shard.coordinates.values())))
    # A variable that was added later is NaN in older rows, as it is in their cube.
    rows = {variable.name: np.full(count, np.nan) for variable in study.simulation.variables}
    rows |= {name: shard.values(name) for name in shard.names}
    rows |= header["arguments"] | shard.coordinates
    found = {}
    for reason, applies in newer.items():
        try:
            found[reason] = np.broadcast_to(applies(rows), count).astype(bool)
        except KeyError as error:
            raise InputError(
                f"{study.name}: withdrawn[{reason!r}] reads {error}, which is no key or stored "
                f"result; read one of {', '.join(n for n in rows if not n.startswith('_'))}"
            ) from None
        except (ValueError, TypeError) as error:
            raise InputError(
                f"{study.name}: withdrawn[{reason!r}] fails ({error}); it is given arrays, so join "
                "conditions with & and |, and return one truth value for each row"
            ) from None
    return {reason: where for reason, where in found.items() if where.any()}
