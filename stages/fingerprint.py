"""Check the params before any work, and note the code, the base model and the machine for the other stages."""

from stages import run
from vocabx.fingerprints import write_fingerprints
from vocabx.layout import Layout
from vocabx.params import Params
from vocabx.preflight import check


def fingerprint(params: Params, layout: Layout) -> None:
    check(params)
    write_fingerprints(params.model.name, layout.fingerprints)


if __name__ == "__main__":
    run(fingerprint)
