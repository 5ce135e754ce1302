"""Train one side's bigram selector on its hot answers."""

from safetensors.torch import save_file

from vocabx.common.files import replacing
from vocabx.model.decoder import Decoder
from vocabx.research.ubtree.folder import load_proposer
from vocabx.research.ubtree.recipes import train_selector
from vocabx.stages.project import Project


def run(project: Project, side: str) -> None:
    paths, target = project.layout.draft_paths(side), Decoder(project.layout.models / side)
    proposer, shortlist = load_proposer(paths.proposer, target.device)
    selector = train_selector(target, proposer, paths.hot, shortlist, project.params.draft)
    with replacing(paths.selector) as file:
        save_file(selector.state_dict(), file)
