"""Feed-forward neural networks trained by hand-derived backpropagation."""

import lazy_loader

from chainrule.serialization import migrations

__version__ = "0.2.0"

# The public names are in __init__.pyi. Each loads on first use: scikit-learn alone takes a second.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

migrations.install_released_class_paths()
