"""Each stage's name, as its dvc.yaml has it, and the module whose `run(project)` does its work."""

STAGES = (
    *("sample", "mine", "count", "estimate", "probe", "select", "budgets"),
    *("resize", "fine-tune", "teach", "serve-benchmark", "report"),
)
OPTIONAL_STAGES = ("load", "inits", "evaluate", "fidelity", "draft", "bytes")  # each ends stages/NAME/dvc.yaml
_FOLDERS = {
    "main": ("fingerprint", *STAGES),
    "studies": ("load", "inits", "evaluate", "fidelity"),
    "draft": ("regenerate", "proposer", "selector", "drafter", "draft"),
    "bytes": ("byte-texts", "patcher", "stage-a", "stage-b", "stage-c", "bytes"),
}
MODULES = {name: f"vocabx.stages.{folder}.{name.replace('-', '_')}" for folder, own in _FOLDERS.items() for name in own}
