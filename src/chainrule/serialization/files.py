"""Model files: safetensors files whose header holds everything but the arrays, as JSON.

A file has two sections, ``model`` and ``metadata``. Each has its own JSON text, tensors and
checksum, so that the metadata can be read without the model.
"""

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Literal

from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from chainrule.serialization.codec import Decoder, Encoder
from chainrule.serialization.custom_formulas import MissingFormulaError, index_formulas
from chainrule.serialization.migrations import FORMAT_VERSION
from chainrule.serialization.registry import get_stored_name
from chainrule.serialization.table_migrations import migrate_metadata, move_schema_to_encoder
from chainrule.utils.atomic_write import write_atomically
from chainrule.utils.checksum import compute_file_checksum

_FIRST_VERSION_WITH_CHECKSUM = 2
# What constructors and NumPy raise when they are given the values of a damaged file.
_DECODING_ERRORS = ValueError, TypeError, LookupError, AttributeError, OverflowError, RecursionError


class ModelFileError(ValueError):
    """The file is not a model that this version of chainrule can load."""


def _is_model(value: object) -> bool:
    is_registered = get_stored_name(type(value)) is not None
    return is_registered and hasattr(value, "fit") and hasattr(value, "predict")


def save(
    model: Any,
    path: str | os.PathLike[str],
    *,
    metadata: Mapping[str, Any] | None = None,
    optimizer: bool = False,
) -> None:
    """Write a model to a file, atomically.

    Parameters
    ----------
    model : Network or fitted estimator
        One of chainrule's own classes. Use pickle for a pipeline or a subclass.
    path : str or path
        The file to write, by convention ``*.safetensors``.
    metadata : dict, optional
        Your own values: what JSON can hold, and tuples, dates and arrays. See `load_metadata`.
    optimizer : bool, default=False
        Whether to save the optimizer's state too, so that resumed training is bit-identical to
        uninterrupted training.
    """
    if not _is_model(model):
        raise TypeError(
            "save takes a Network or one of chainrule's own estimators, then the path, "
            f"not a {type(model).__module__}.{type(model).__name__}. "
            "A pipeline or a subclass has code of its own, so it needs pickle."
        )
    header = {"format": "chainrule", "format_version": str(FORMAT_VERSION)}
    tensors = {}
    for section, value in ("model", model), ("metadata", dict(metadata or {})):
        encoder = Encoder(include_optimizer=optimizer)
        header[section] = json.dumps(encoder.encode(value, section))
        header[f"{section}_checksum"] = compute_file_checksum(header[section], encoder.tensors)
        tensors.update(encoder.tensors)
    with write_atomically(path) as temporary_path:
        try:
            save_file(tensors, temporary_path, header)
        except SafetensorError as error:
            raise OSError(f"Cannot write {path}: {error}") from None


@contextmanager
def _open_model_file(path: str | os.PathLike[str]) -> Iterator[Any]:
    """Open a file and check its format. Convert every decoding error to a `ModelFileError`."""
    with open(path, "rb"):  # unlike safetensors, Python names the file and the cause
        pass
    try:
        with safe_open(path, framework="numpy") as file:
            header = file.metadata() or {}
            if header.get("format") != "chainrule":
                raise ModelFileError(f"{path} is a safetensors file, but not a chainrule model.")
            format_version = int(header["format_version"])
            if format_version > FORMAT_VERSION:
                raise ModelFileError(
                    f"{path} was saved by a newer chainrule (file format {format_version}; this "
                    f"one reads up to {FORMAT_VERSION}). Upgrade chainrule."
                )
            yield file
    except ModelFileError:
        raise
    except SafetensorError as error:
        raise ModelFileError(f"{path} is truncated, or not a model file ({error}).") from None
    except MissingFormulaError as class_name:
        raise ModelFileError(
            f"{path} uses your own {class_name}, whose code is not in the file. "
            f"Supply it: chainrule.load(path, custom=[{class_name}(...)])."
        ) from None
    except _DECODING_ERRORS as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else str(error).rstrip(".")
        raise ModelFileError(f"{path} is damaged or inconsistent: {cause}.") from error


def _read_section(
    file: Any, section: Literal["model", "metadata"], custom_formulas: Mapping[str, Any]
) -> Any:
    header = file.metadata()
    format_version = int(header["format_version"])
    tensor_names = [name for name in file.keys() if name.startswith(f"{section}.")]  # noqa: SIM118
    tensors = {name: file.get_tensor(name) for name in tensor_names}
    checksum_key = f"{section}_checksum"
    has_checksum = format_version >= _FIRST_VERSION_WITH_CHECKSUM or checksum_key in header
    if has_checksum and header[checksum_key] != compute_file_checksum(header[section], tensors):
        raise ValueError(f"the {section} does not match its checksum")
    decoder = Decoder(tensors, custom_formulas, format_version)
    del tensors  # so that each tensor is freed once the decoder has copied it
    value = decoder.decode(json.loads(header[section]))
    if decoder.unused_tensors:
        raise ValueError(f"nothing refers to the tensor {min(decoder.unused_tensors)!r}")
    return value


def _get_format_version(file: Any) -> int:
    return int(file.metadata()["format_version"])


def _read_metadata(file: Any) -> dict[str, Any]:
    metadata = dict(_read_section(file, "metadata", {}))
    return migrate_metadata(metadata) if _get_format_version(file) == 1 else metadata


def load(path: str | os.PathLike[str], custom: Any = ()) -> Any:
    """Read a model that `save` wrote. Nothing in the file is executed.

    Parameters
    ----------
    path : str or path
        The model file.
    custom : list or dict, optional
        Your own activations, losses or schedules that the model uses: a list of classes or
        instances, or a dict of them by the class name that they were saved under.

    Returns
    -------
    Network or fitted estimator
        The model, on the CPU.

    Raises
    ------
    ModelFileError
        The file is truncated, damaged, inconsistent or from a newer version.
    """
    custom_formulas = index_formulas(custom)
    with _open_model_file(path) as file:
        model = _read_section(file, "model", custom_formulas)
        if not _is_model(model):
            raise ValueError("it holds no model")
        if _get_format_version(file) == 1:
            move_schema_to_encoder(model, _read_metadata(file))
        return model


def load_metadata(path: str | os.PathLike[str]) -> dict[str, Any]:
    """Read the metadata of a model file, without loading the model.

    Parameters
    ----------
    path : str or path
        The model file.

    Returns
    -------
    dict
        The ``metadata`` that was passed to `save`; empty if there was none.
    """
    with _open_model_file(path) as file:
        return _read_metadata(file)
