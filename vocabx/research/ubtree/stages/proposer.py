"""Train one side's block proposer on its greedy answers."""

from vocabx.common.files import replacing_folder
from vocabx.model.decoder import Decoder
from vocabx.research.ubtree.folder import save_proposer
from vocabx.research.ubtree.states import commonest_answer_tokens
from vocabx.research.ubtree.training import train_proposer
from vocabx.stages.project import Project


def run(project: Project, side: str) -> None:
    options = project.params.draft
    paths = project.layout.draft_paths(side)
    target = Decoder(project.layout.models / side)
    shortlist = commonest_answer_tokens(paths.greedy, options.shortlist).to(target.device)
    proposer = train_proposer(target, paths.greedy, shortlist, options)
    with replacing_folder(paths.proposer) as folder:
        save_proposer(proposer, shortlist, folder)
