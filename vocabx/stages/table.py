"""Each stage's name, as its dvc.yaml has it, and the module whose `run(project)` does its work."""

MODULES = {
    name: f"vocabx.stages.{module}"
    for name, module in {
        "fingerprint": "main.fingerprint",
        "sample": "main.sample",
        "mine": "main.mine",
        "count": "main.count",
        "estimate": "main.estimate",
        "probe": "main.probe",
        "select": "main.select",
        "budgets": "main.budgets",
        "resize": "main.resize",
        "fine-tune": "main.fine_tune",
        "serve-benchmark": "main.serve_benchmark",
        "report": "main.report",
        "inits": "studies.inits",
        "evaluate": "studies.evaluate",
        "regenerate": "draft.regenerate",
        "proposer": "draft.proposer",
        "selector": "draft.selector",
        "drafter": "draft.drafter",
        "draft": "draft.scores",
        "byte-texts": "bytes.texts",
        "patcher": "bytes.patcher",
        "stage-a": "bytes.stage_a",
        "stage-b": "bytes.stage_b",
        "stage-c": "bytes.stage_c",
        "bytes": "bytes.scores",
    }.items()
}
STAGES = tuple(name for name, module in MODULES.items() if ".main." in module and name != "fingerprint")
OPTIONAL_STAGES = ("inits", "evaluate", "draft", "bytes")  # each is the last of stages/NAME/dvc.yaml
