"""The base class that gives pickles the stored names and migrations of model files."""

from typing import Any


class VersionedPickle:
    """Pickle an instance as a format version and its stored fields.

    The class, or one of its bases, must be listed in `chainrule.serialization.registry`.
    """

    def __getstate__(self) -> dict[str, Any]:
        from chainrule.serialization.pickling import export_state

        return export_state(self)

    def __setstate__(self, state: dict[str, Any]) -> None:
        from chainrule.serialization.pickling import import_state

        import_state(self, state)
