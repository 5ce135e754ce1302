"""Each stage's name, as its dvc.yaml has it, and the module whose `run(project)` does its work."""

STAGES = (
    "sample",
    "mine",
    "count",
    "estimate",
    "probe",
    "select",
    "budgets",
    "resize",
    "fine-tune",
    "teach",
    "serve-benchmark",
    "report",
)
OPTIONAL_STAGES = ("load", "inits", "evaluate", "fidelity", "draft", "bytes")  # each ends stages/NAME/dvc.yaml


def _modules_in(package: str, *stages: str) -> dict[str, str]:
    return {stage: f"vocabx.{package}.{stage.replace('-', '_')}" for stage in stages}


MODULES = {
    **_modules_in("stages.main", "fingerprint", "sample", "mine", "count", "estimate"),
    **_modules_in("stages.main", "fine-tune", "teach", "serve-benchmark", "report"),
    **_modules_in("stages.studies", "load", "evaluate", "fidelity"),
    # These four only call the stage of the same name in stages/main or stages/studies, with more methods to choose
    # from. So the main path imports no research, and a stage's fingerprint still covers every method that it can run.
    **_modules_in("research.fragmend.stages", "select", "budgets", "resize", "inits"),
    **_modules_in("research.fragmend.stages", "probe"),
    **_modules_in("research.ubtree.stages", "regenerate", "proposer", "selector", "drafter", "draft"),
    **_modules_in("research.kazbyte.stages", "byte-texts", "patcher", "stage-a", "stage-b", "stage-c", "bytes"),
}
