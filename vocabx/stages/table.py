"""Each stage's name, as its dvc.yaml has it, and the module whose `run(project)` does its work."""

STAGES = (
    *("sample", "mine", "count", "estimate", "probe", "select", "budgets"),
    *("resize", "fine-tune", "teach", "serve-benchmark", "report"),
)
OPTIONAL_STAGES = ("load", "inits", "evaluate", "fidelity", "draft", "bytes")  # each ends stages/NAME/dvc.yaml
_FOLDERS = {
    "stages.main": ("fingerprint", *STAGES),
    "stages.studies": ("load", "inits", "evaluate", "fidelity"),
    "research.ubtree.stages": ("regenerate", "proposer", "selector", "drafter", "draft"),
    "research.kazbyte.stages": ("byte-texts", "patcher", "stage-a", "stage-b", "stage-c", "bytes"),
}
MODULES = {name: f"vocabx.{folder}.{name.replace('-', '_')}" for folder, own in _FOLDERS.items() for name in own}
