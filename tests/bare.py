"""Make a process look as if only torch, transformers and peft had been installed."""

import re
import sys
from importlib.metadata import PackageNotFoundError, packages_distributions, requires

from packaging.requirements import Requirement

INSTALLED = ("torch", "transformers", "peft")
NOT_COUNTED_ON = {"pydantic"}  # only the newest versions of typer bring it
THIS_PROJECT = {"vocabx", "benchmarks", "tests"}


def hide_other_packages():
    kept = _with_dependencies(INSTALLED)
    for module, distributions in packages_distributions().items():
        if module not in THIS_PROJECT | sys.stdlib_module_names and kept.isdisjoint(map(_normalised, distributions)):
            sys.modules.setdefault(module, None)  # importing it then fails


def _with_dependencies(names):
    found = set()
    waiting = set(names)
    while waiting:
        name = waiting.pop()
        found.add(name)
        try:
            requirements = map(Requirement, requires(name) or ())
        except PackageNotFoundError:
            continue
        needed = (one.name for one in requirements if not one.marker or one.marker.evaluate({"extra": ""}))
        waiting |= set(map(_normalised, needed)) - found - NOT_COUNTED_ON
    return found


def _normalised(name):
    return re.sub(r"[-_.]+", "-", name).lower()
