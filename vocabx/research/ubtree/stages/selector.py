"""Train one side's bigram selector on its sampled answers."""

from safetensors.torch import save_file

from vocabx.common.files import replacing
from vocabx.model.decoder import Decoder
from vocabx.research.ubtree.folder import load_proposer, load_shortlist
from vocabx.research.ubtree.training import train_selector
from vocabx.stages.project import Project


def run(project: Project, side: str) -> None:
    paths = project.layout.draft_paths(side)
    target = Decoder(project.layout.models / side)
    proposer = load_proposer(paths.proposer, target.device)
    shortlist = load_shortlist(paths.proposer, target.device)
    selector = train_selector(target, proposer, paths.hot, shortlist, project.params.draft)
    with replacing(paths.selector) as file:
        save_file(selector.state_dict(), file)
