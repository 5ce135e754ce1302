"""Put the files that `vocabx init` copies into the wheel. An editable install reads them from the checkout."""

from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

TEMPLATE = ("dvc.yaml", ".gitignore", "models/README.md", "stages/**/*.py", "stages/*/dvc.yaml", "flows/*.py")


class TemplateHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if version == "standard":
            root = Path(self.root)
            names = [path.relative_to(root).as_posix() for pattern in TEMPLATE for path in root.glob(pattern)]
            build_data["force_include"] |= {name: f"vocabx/project/{name}" for name in names}
