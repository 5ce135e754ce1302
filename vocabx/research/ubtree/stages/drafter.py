"""Put one side's drafter together, with the size of tree that is fastest on this machine."""

from vocabx.common.files import read_json, replacing_folder
from vocabx.model.decoder import Decoder
from vocabx.research.ubtree.drafter import Drafter
from vocabx.research.ubtree.folder import load_proposer, load_selector, load_shortlist, write_drafter
from vocabx.research.ubtree.speed import with_fastest_tree
from vocabx.research.ubtree.tree import TreeShape
from vocabx.serving.exchange import Request
from vocabx.stages.project import Project


def run(project: Project, side: str) -> None:
    options = project.params.draft
    paths = project.layout.draft_paths(side)
    target = Decoder(project.layout.models / side)
    proposer = load_proposer(paths.proposer, target.device)
    drafter = Drafter(
        proposer=proposer,
        selector=load_selector(paths.selector, proposer),
        shortlist=load_shortlist(paths.proposer, target.device),
        candidates=options.candidates,
        shape=TreeShape(options.nodes, options.width),
        lookup=True,
    )
    if options.fit_nodes:
        requests = [Request((), "", ids, max_tokens) for ids, max_tokens in read_json(paths.tuning)]
        drafter = with_fastest_tree(target, drafter, requests)
    with replacing_folder(paths.drafter) as folder:
        write_drafter(drafter, target.folder, paths.proposer, paths.selector, folder)
