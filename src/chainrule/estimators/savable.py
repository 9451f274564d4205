"""The base class of estimators that model files and pickles can store."""

from typing import Any, ClassVar

from sklearn.base import BaseEstimator
from sklearn.utils.metadata_routing import AutoRequestMixin, MetadataRequest
from sklearn.utils.validation import check_is_fitted

from chainrule.utils.versioned_pickle import VersionedPickle


class SavableEstimator(VersionedPickle, AutoRequestMixin, BaseEstimator):  # type: ignore[misc]
    """An estimator whose fitted attributes are listed in `chainrule.serialization.registry`."""

    cache_attributes: ClassVar[tuple[str, ...]] = ()
    """Attributes that are rebuilt on demand, which a pickle omits."""

    _unsaved_parameters: ClassVar[tuple[str, ...]] = ()
    """Parameters that may be any object, such as a splitter. A model file holds only a number."""

    def get_metadata_routing(self) -> MetadataRequest:
        """Return the metadata requests. Sample weights and validation rows are automatic."""
        requests = super().get_metadata_routing()
        validation_names = {"X_val", "y_val", "sample_weight_val"} & requests.fit.requests.keys()
        requests.fit.add_auto_request(*validation_names)
        return requests

    def prepare_for_saving(self) -> dict[str, Any]:
        """Check that the estimator is fitted, and return the parameters for its model file."""
        check_is_fitted(self)
        return {
            name: value
            for name, value in self.get_params(deep=False).items()
            if name not in self._unsaved_parameters or isinstance(value, int | float)
        }

    def finish_loading(self) -> None:
        """Set derived attributes after loading. Raise ValueError for inconsistent attributes."""
