"""From labelled crop photos to a classifier that can be trusted.

The public API is what `__init__.pyi` names. Each name is imported on first use, so that `import plantlit` is instant.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
