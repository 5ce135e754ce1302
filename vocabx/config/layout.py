"""Where a project keeps each stage's output. A test holds dvc.yaml to these paths."""

from pathlib import Path

SIDES = ADAPTED, CONTROL = "adapted", "control"
BODY, NO_BODY = "body", "no-body"  # the two runs of stage A
BYTE_RECORD = "adapter.json"  # what makes a folder a byte adapter
ITEMS = "items.parquet"  # in data/probe: the words and fragments that the model rebuilds


class DraftPaths:
    """One side's."""

    def __init__(self, work: Path, drafter: Path) -> None:
        self.answers = work / "answers"
        self.greedy, self.hot, self.tuning = (self.answers / name for name in ("greedy", "hot", "tuning.json"))
        self.proposer = work / "proposer"
        self.selector = work / "selector.safetensors"
        self.drafter = drafter


class Layout:
    def __init__(self, root: Path = Path()) -> None:
        self.params = root / "params.yaml"
        self.pipeline = root / "dvc.yaml"
        self.fingerprints = root / "data/fingerprints"
        self.splits = root / "data/splits"
        self.taught = root / "data/distill"  # dvc.yaml names these two by finetune.objective
        self.untaught = root / "data/labels"
        self.candidates = root / "data/candidates"
        self.counts = root / "data/counts"
        self.estimates = root / "data/estimates"
        self.probe = root / "data/probe"
        self.models = root / "models"
        self.tokenizer = root / "models/tokenizer"
        self.resized = root / "models/resized"
        self.reports = root / "reports"
        self.vocabulary = root / "reports/vocabulary.json"
        self.new_tokens = root / "reports/new_tokens.csv"
        self.metrics = root / "reports/metrics.json"
        self.serving = root / "reports/serving.json"
        self.answers = root / "reports/answers.jsonl"
        self.budgets = root / "reports/budgets.csv"
        self.training = root / "reports/training"
        self.page = root / "reports/report.html"
        self.inits = root / "reports/inits.json"
        self.evaluation = root / "reports/evaluation.json"
        self.fidelity = root / "reports/fidelity.json"
        self.load = root / "reports/load.json"
        self.drafting = root / "data/draft"
        self.drafters = root / "models/drafters"
        self.draft = root / "reports/draft.json"
        self.byte_texts = root / "data/bytes/texts"
        self.patcher = root / "data/bytes/patcher.safetensors"
        self.stage_a = root / "data/bytes/stage-a"
        self.stage_b = root / "data/bytes/stage-b"
        self.byte_adapter = root / "models/bytes"
        self.byte_report = root / "reports/bytes.json"
        # Not the stages':
        self.frontier = root / "reports/frontier.json"
        self.calibration = root / "reports/calibration.json"
        self.logs = root / "data/logs"
        self.releases = root / "models/releases"
        self.serving_model = root / "models/serving"
        self.locks = root / ".dvc/tmp"

    @property
    def log_sizes(self) -> Path:
        return self.fingerprints / "log-sizes.json"

    @property
    def gate(self) -> Path:
        """The benchmarks that `promote` has made, and the user's labels. It ignores itself in git."""
        return self.logs.with_name("gate")

    @property
    def gate_labels(self) -> Path:
        return self.gate / "labels.jsonl"

    def draft_paths(self, side: str) -> DraftPaths:
        return DraftPaths(self.drafting / side, self.drafters / side)

    @property
    def outputs(self) -> list[Path]:
        """Every file and folder that vocabx may replace."""
        shared = (self.params, self.pipeline, self.models, self.reports)
        sides = (self.models / side for side in SIDES)
        return [*(path for path in vars(self).values() if path not in shared), *sides, self.gate]
