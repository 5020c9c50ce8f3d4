"""Tiled dense factorizations and solvers. `tessera.linalg` has the interfaces of NumPy and SciPy."""

import importlib
from types import ModuleType
from typing import TYPE_CHECKING

from tessera import _tessera, _threadpoolctl
from tessera._tessera import get_max_workers, release_resources, set_max_workers

__all__ = ["get_max_workers", "linalg", "release_resources", "set_max_workers"]
__version__ = _tessera.version

_threadpoolctl.register_controller()

if TYPE_CHECKING:
    from tessera import linalg
else:

    def __getattr__(name: str) -> ModuleType:
        # `python -m tessera` imports this package before the script, which may set variables that NumPy reads.
        if name == "linalg":
            return importlib.import_module("tessera.linalg")
        raise AttributeError(f"module 'tessera' has no attribute {name!r}")
