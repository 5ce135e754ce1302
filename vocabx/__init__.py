"""From request logs to the cheapest vocabulary that keeps a model's quality. Only the names below are public."""

from vocabx.api import build, generate
from vocabx.common.errors import VocabxError
from vocabx.vocabulary.prediction import Prediction

__all__ = ["Prediction", "VocabxError", "build", "generate"]
