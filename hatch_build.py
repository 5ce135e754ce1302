"""Put the files that `vocabx init` copies into the wheel. An editable install reads them from the checkout."""

from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

TEMPLATE = ("dvc.yaml", ".gitignore", "models/README.md", "stages", "flows")


class TemplateHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if version == "standard":
            build_data["force_include"] |= {name: f"vocabx/project/{name}" for name in TEMPLATE}
