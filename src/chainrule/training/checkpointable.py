"""The protocol through which an object takes part in a checkpoint."""

import zlib
from typing import Any, ClassVar

from chainrule.data.blocks import compute_checksum
from chainrule.engines.job import Examples
from chainrule.utils.array_types import IndexArray

type StateDict = dict[str, Any]
"""Values are arrays, JSON scalars, or lists and dicts of those."""

# Names of fingerprint entries. An error message shows them to the user.
STOPPING_RULE = "stopping rule"
VALIDATION_ROWS = "validation rows"


class Checkpointable:
    """A source or callback whose state or settings a resumed run depends on."""

    checkpoint_key: ClassVar[str] = "callback"
    """The name of its state in the file. It is part of the file format."""

    def state_dict(self) -> StateDict:
        """Return the state that changes during training."""
        return {}

    def load_state_dict(self, state: StateDict) -> None:
        """Restore a state that `state_dict` returned."""

    def get_fingerprint(self) -> dict[str, object]:
        """Return, by name, the settings that must be equal for a run to resume."""
        return {}


def fingerprint_rows(examples: Examples, row_indices: IndexArray | None) -> tuple[int, int]:
    """Return checksums of ``examples`` and of the selection ``row_indices``."""
    index_bytes = b"" if row_indices is None else row_indices.tobytes()
    return compute_checksum(examples), zlib.crc32(index_bytes)
