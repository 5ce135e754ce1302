"""Put one side's drafter together, with the size of tree that is fastest on this machine."""

from vocabx.common.files import read_json, replacing_folder
from vocabx.model.decoder import Decoder
from vocabx.research.ubtree.drafter import Drafter
from vocabx.research.ubtree.folder import load_proposer, load_selector, write_drafter
from vocabx.research.ubtree.speed import fastest_size
from vocabx.research.ubtree.tree import Shape
from vocabx.serving.exchange import Request
from vocabx.stages.project import Project


def run(project: Project, side: str) -> None:
    options, paths = project.params.draft, project.layout.draft_paths(side)
    target = Decoder(project.layout.models / side)
    proposer, shortlist = load_proposer(paths.proposer, target.device)
    selector, shape = load_selector(paths.selector, proposer), Shape(options.nodes, options.width)
    drafter = Drafter(proposer, selector, shortlist, options.candidates, shape, options.lookup)
    if options.fit_nodes:
        drafter = fastest_size(target, drafter, [Request((), "", *own) for own in read_json(paths.tuning)])
    with replacing_folder(paths.drafter) as folder:
        write_drafter(drafter, target.folder, paths.proposer, paths.selector, folder)
