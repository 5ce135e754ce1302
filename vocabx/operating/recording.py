"""Record data/logs in DVC from inside a stage: `python -m vocabx.operating.recording`.

`dvc add` would refuse, since the DVC that runs the stage holds a read lock on that folder. This only reads it too.
"""

from dvc.repo import Repo

from vocabx.common.errors import plain_errors
from vocabx.config.layout import Layout


def record_logs() -> None:
    with Repo() as repo, repo.lock:
        pointer = repo.stage.load_one(str(Layout().logs.with_suffix(".dvc")))
        for output in pointer.outs:
            output.save()
            output.commit(relink=False)
        pointer.dump()


if __name__ == "__main__":
    with plain_errors():
        record_logs()
