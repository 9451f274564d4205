"""The checkpoint file: safetensors, with a JSON document that refers to the tensors by name."""

import json
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from chainrule.training.checkpoint_migrations import migrate_format_1
from chainrule.utils.atomic_write import write_atomically
from chainrule.utils.checksum import compute_file_checksum

_CONTENT_KEY = "chainrule checkpoint 2"
_FORMAT_1_CONTENT_KEY = "chainrule checkpoint 1"
_CHECKSUM_KEY = "crc32"


def write_checkpoint(path: Path, content: dict[str, Any]) -> None:
    """Write ``content``, which holds JSON values and arrays, to ``path`` atomically."""
    tensors: dict[str, NDArray[Any]] = {}

    def encode_array(value: NDArray[Any] | np.generic) -> object:
        if isinstance(value, np.generic):
            return value.item()
        name = str(len(tensors))
        tensors[name] = np.ascontiguousarray(value)
        return {"tensor": name}

    document = json.dumps(content, default=encode_array)
    metadata = {_CONTENT_KEY: document, _CHECKSUM_KEY: compute_file_checksum(document, tensors)}
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(save(tensors, metadata))


def read_checkpoint(path: Path) -> dict[str, Any]:
    """Return the content of the checkpoint at ``path``, in the current format.

    Raises
    ------
    ValueError
        The file is not a checkpoint, or is corrupt.
    """
    try:
        with safe_open(path, "numpy") as file:
            metadata = file.metadata() or {}
            tensors = {name: file.get_tensor(name) for name in file.offset_keys()}
        if _FORMAT_1_CONTENT_KEY in metadata:  # which has no checksum
            return migrate_format_1(_decode_document(metadata[_FORMAT_1_CONTENT_KEY], tensors))
        document = metadata[_CONTENT_KEY]
        is_intact = metadata[_CHECKSUM_KEY] == compute_file_checksum(document, tensors)
    except SafetensorError, KeyError, TypeError, ValueError, OSError:
        raise ValueError(
            f"{path} exists, but is not a checkpoint that this version can read. "
            "Choose another path, or delete the file."
        ) from None
    if not is_intact:
        raise ValueError(
            f"The checkpoint {path} is corrupt: its checksum does not match its content. "
            "Restore a copy, or delete the file to start again."
        )
    return _decode_document(document, tensors)


def _decode_document(document: str, tensors: dict[str, NDArray[Any]]) -> dict[str, Any]:
    def decode_array(value: dict[str, Any]) -> object:
        return tensors[value["tensor"]] if value.keys() == {"tensor"} else value

    content: dict[str, Any] = json.loads(document, object_hook=decode_array)
    return content
