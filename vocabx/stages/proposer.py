"""Train one side's block proposer on its greedy answers."""

from vocabx.draft.lessons import commonest_tokens
from vocabx.draft.storing import save_proposer
from vocabx.draft.target import Target
from vocabx.draft.training import train_proposer
from vocabx.files import replacing_folder
from vocabx.stages.project import Project


def run(project: Project, side: str) -> None:
    options, paths = project.params.draft, project.layout.draft_paths(side)
    target = Target(project.layout.models / side)
    shortlist = commonest_tokens(paths.greedy, options.shortlist).to(target.device)
    proposer = train_proposer(target, paths.greedy, shortlist, options)
    with replacing_folder(paths.proposer) as folder:
        save_proposer(proposer, shortlist, folder)
