"""Feature selection with nested scores, stability and p-values.

The public names are listed in ``__init__.pyi``, where editors and type checkers see them. Each loads on first use,
so that ``import fspipe`` pulls in neither Hydra, MLflow nor Matplotlib.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
