"""All of params.yaml. `make docs` writes the reference from it."""

from typing import Any, Literal, Self

from pydantic import model_validator as validator

from vocabx.config.sections.base import Section, param
from vocabx.config.sections.corpus import Corpus, Sample
from vocabx.config.sections.protect import Protect
from vocabx.config.sections.research import Bytes, Draft, Probe
from vocabx.config.sections.serving import Load, Serve
from vocabx.config.sections.shipping import Promote, Schedule
from vocabx.config.sections.studies import Evaluate, Inits
from vocabx.config.sections.training import Distill, Finetune, Model, Resize
from vocabx.config.sections.vocabulary import Estimate, Mine, Prices, Select

FORMAT = 6  # of params.yaml and dvc.yaml; config/migrate.py and operating/upgrade.py bring earlier ones up to it

# Where there is no teacher: `vocabx build`, `vocabx compare`, and a project that learns the logged answers.
FROM_LABELS: dict[str, Any] = {"finetune.objective": "labels", "select.new_tokens": 2000, "resize.init": "distill"}


class Params(Section):
    format: Literal[6] = param(FORMAT, "of this file; `vocabx run` upgrades an earlier one")
    corpus: Corpus = param(Corpus(), "Your logs")
    model: Model = param(Model(), "Your model")
    select: Select = param(Select(), "The vocabulary")
    protect: Protect = param(Protect(), "What no new token may hold")
    promote: Promote = param(Promote(), "The gate of `vocabx promote`")
    sample: Sample = param(Sample(), "Splitting the logs")
    finetune: Finetune = param(Finetune(), "Training both models")
    distill: Distill = param(Distill(), "Learning from the baseline, if finetune.objective is distill")
    serve: Serve = param(Serve(), "Measuring cost and quality")
    prices: Prices = param(Prices(), "What a token costs; `vocabx calibrate` fits these")
    mine: Mine = param(Mine(), "The kinds of candidate, for the search on text")
    estimate: Estimate = param(Estimate(), "What a candidate is expected to gain, in the search on text")
    probe: Probe = param(Probe(), "Asking the model what it rebuilds")
    resize: Resize = param(Resize(), "Starting the new rows")
    schedule: Schedule = param(Schedule(), "`vocabx schedule`")
    load: Load = param(Load(), "`vocabx run load`")
    inits: Inits = param(Inits(), "`vocabx run inits`")
    evaluate: Evaluate = param(Evaluate(), "`vocabx run evaluate` and `vocabx run fidelity`")
    draft: Draft = param(Draft(), "`vocabx run draft`")
    bytes: Bytes = param(Bytes(), "`vocabx run bytes`")

    @property
    def distills(self) -> bool:
        return self.finetune.objective == "distill"

    @property
    def unties(self) -> bool:
        return self.resize.untie or self.resize.init == "state" or self.distills

    @property
    def has_references(self) -> bool:
        return not self.model.served if self.serve.references == "auto" else self.serve.references

    @property
    def protection(self) -> Protect:
        """With a teacher, risk takes the place of the decisions that would be guessed from the logs."""
        protect = self.protect
        decisions = [] if self.distills and isinstance(protect.decisions, str) else protect.decisions
        system = self.distills if protect.system == "auto" else protect.system
        return protect.model_copy(update={"decisions": decisions, "system": system})

    @property
    def selection(self) -> Select:
        """A system prompt that may become a token must be read with macros."""
        if self.select.write_only != "auto":
            return self.select
        return self.select.model_copy(update={"write_only": self.distills and self.protection.system})

    @property
    def macros_are_write_only(self) -> bool:
        """Only the default method can keep them out of prompts."""
        return self.selection.write_only is True and self.select.method == "vocabx"

    @property
    def selects_on_ids(self) -> bool:
        """Macros that are read as well must be found in text, so the search on text chooses those."""
        return self.distills and self.macros_are_write_only

    @property
    def student(self) -> Finetune:
        """Which weights train when distilling. Every layer must learn to read the macros."""
        mode = "rows" if self.finetune.mode == "rows" else self.distill.mode
        return self.finetune.model_copy(update={"mode": mode, "frozen_share": 0.0})

    @validator(mode="after")
    def _sections_fit(self) -> Self:
        if self.corpus.unanswered and (self.has_references or not self.distills):
            raise ValueError("corpus.unanswered needs model.served, finetune.objective distill and no serve.references")
        if self.finetune.replay_share and self.select.prune:
            raise ValueError("finetune.replay_share keeps text whose tokens select.prune drops; set that to false")
        if self.serve.split == "validation" and not self.sample.validation_share:
            raise ValueError("serve.split is validation, but sample.validation_share is 0; raise it, say to 0.05")
        return self
