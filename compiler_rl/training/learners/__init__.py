"""The algorithms behind the `Learner` interface. Importing them makes them known to gin."""

import importlib
import pkgutil

for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_module.name}")
