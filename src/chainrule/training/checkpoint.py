"""Saving a run's progress, so that the same call can resume it with a bit-identical result."""

import logging
import os
import time
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from chainrule.training.checkpoint_file import read_checkpoint, write_checkpoint
from chainrule.training.checkpointable import Checkpointable
from chainrule.training.fingerprint import describe_value, list_changed_fields, matches_description
from chainrule.training.sources.base import ExampleSource
from chainrule.training.trainer import Trainer

MIN_TRAINING_TO_WRITE_RATIO = 20
"""After a write, train this many times as long as it took before writing again."""

_logger = logging.getLogger(__name__)


class Checkpoint:
    """The checkpoint file of one run.

    Parameters
    ----------
    path : path-like
    trainer : Trainer
        Its model's parameters and its state are saved.
    source : ExampleSource
    epoch_count : int
        The length of the run.
    participants : iterable
        The history and the callbacks. Those that are `Checkpointable` are saved.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        trainer: Trainer,
        source: ExampleSource,
        epoch_count: int,
        participants: Iterable[object],
    ) -> None:
        self._path = Path(path)
        self._trainer = trainer
        self._epoch_count = epoch_count
        self._next_write_time = 0.0
        self._participants: dict[str, Checkpointable] = {}
        for participant in trainer.state, source, *participants:
            if isinstance(participant, Checkpointable):
                key = participant.checkpoint_key
                while key in self._participants:
                    key += "+"
                self._participants[key] = participant
        self._fingerprint = self._collect_fingerprint(source)

    def _collect_fingerprint(self, source: ExampleSource) -> dict[str, list[object]]:
        """Return, by name, the distinct values that the run and its participants declare."""
        model = self._trainer.model
        fingerprint = defaultdict[str, list[object]](list)
        fingerprint["network"] = [(model.architecture, model.dtype.name)]
        fingerprint["data"] = [(source.row_count, source.compute_checksum(model))]
        fingerprint["shuffling"] = [source.seed]
        if self._trainer.config.has_schedule:  # otherwise a run may be extended
            fingerprint["number of epochs"] = [self._epoch_count]
        for participant in self._participants.values():
            for name, value in participant.get_fingerprint().items():
                if value not in fingerprint[name]:
                    fingerprint[name].append(value)
        return dict(fingerprint)

    def save(self, *, is_stopped: bool, force: bool) -> None:
        """Write the file if a write is due, if ``force``, or if a callback stopped the run."""
        start_time = time.monotonic()
        if start_time < self._next_write_time and not force and not is_stopped:
            return
        content = {
            "fingerprint": describe_value(self._fingerprint),
            "config": describe_value(self._trainer.config)["fields"],
            "states": {key: item.state_dict() for key, item in self._participants.items()},
            "parameters": self._trainer.model.parameters,
            "first_step": self._trainer.step_range.start,
            "epoch_count": self._epoch_count,
            "is_stopped": is_stopped,
        }
        write_checkpoint(self._path, content)
        duration = time.monotonic() - start_time
        self._next_write_time = start_time + duration * (1 + MIN_TRAINING_TO_WRITE_RATIO)

    def resume(self) -> bool:
        """Restore the run from the file, if it exists. Return whether a callback stopped it."""
        if not self._path.exists():
            self.save(is_stopped=False, force=True)  # an unwritable path fails before training
            self._next_write_time = 0.0
            return False
        content = read_checkpoint(self._path)
        if differences := self._list_differences(content):
            raise ValueError(
                f"The checkpoint {self._path} is from a run that differs in its "
                f"{', '.join(differences)}. Repeat that run's call, or delete the file to start "
                "again."
            )
        trainer = self._trainer
        trainer.model.assign_parameters(content["parameters"])
        first_step = content["first_step"]
        trainer.step_range = range(first_step, first_step + len(trainer.step_range))
        for key, participant in self._participants.items():
            if state := content["states"].get(key):
                participant.load_state_dict(state)
        _logger.info("Resumed from %s at step %d.", self._path, trainer.state.step)
        return bool(content["is_stopped"])

    def _list_differences(self, content: dict[str, Any]) -> list[str]:
        stored = content["fingerprint"]
        differences = {
            name
            for name in stored.keys() | self._fingerprint.keys()
            if not matches_description(self._fingerprint.get(name, []), stored.get(name, []))
        }
        differences.update(list_changed_fields(self._trainer.config, content["config"]))
        if content["epoch_count"] > self._epoch_count:
            differences.add("number of epochs")
        if not differences:
            keys = {key for key, item in self._participants.items() if item.state_dict()}
            stored_keys = {key for key, state in content["states"].items() if state}
            differences.update(key.replace("_", " ") for key in keys ^ stored_keys)
        return sorted(differences)
