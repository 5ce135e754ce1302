"""How format1.tar.xz was made. It stands for users' stored work, so never make it anew with later code.

In a checkout of a096d86, with its environment active: PYTHONPATH=. python freeze_format1.py OUT
"""

import json
import sys
import tarfile
import tempfile
from pathlib import Path

from tests import samples, tiny
from tests.commands import ran, vocabx
from tests.conftest import TINY

DRAFT = {
    "greedy_records": 60,
    "hot_records": 20,
    "proposer_steps": 80,
    "selector_steps": 10,
    "requests": 2,
    "layers": 1,
}
BYTES = {"width": 16, "batch_bytes": 1000, "patcher_steps": 200, "a_steps": 10, "b_steps": 3, "max_epochs": 9}
# What is large, or names the machine. DVC makes it again.
LEFT_OUT = (".git", ".dvc/cache", ".dvc/tmp", "data/draft", "data/bytes", "models/resized", "models/drafters/control")
GENERATED = {
    "release": ["--model=models/serving", "My order is late"],
    "drafter": ["--drafter=models/drafters/adapted", "My order is late"],
    "bytes": ["--model=models/bytes", "--plain", "--max-tokens=20", "жаңа бала"],
}


def settings(section, values):
    return [f"--set={section}{key}={json.dumps(value)}" for key, value in values.items()]


def freeze(scratch, out):
    project, log = scratch / "project", samples.write_log(scratch / "tickets.jsonl", samples.tickets(300))
    base = tiny.write_model("smollm2", project / "base")
    samples.write_log(project / "kazakh.jsonl", [{"text": text} for text in samples.kazakh(200)])
    ran(vocabx("init", project, "--data", log, "--model", base, *settings("", TINY)))
    ran(vocabx("run", "--set=model.name=base", "--set=schedule.source=null", cwd=project))
    ran(vocabx("promote", cwd=project))
    ran(vocabx("run", "draft", *settings("draft.", DRAFT), cwd=project))
    corpora = {"corpus": "kazakh.jsonl", "known_corpus": "data/logs", "scored_bytes": 3000}
    ran(vocabx("run", "bytes", *settings("bytes.", BYTES | corpora), cwd=project))
    record = project / "models/bytes/adapter.json"
    record.write_text(record.read_text().replace(str(base), "base"))
    answers = {name: vocabx("generate", *arguments, cwd=project).stdout for name, arguments in GENERATED.items()}
    (project / "answers.json").write_text(json.dumps(answers))

    def kept(entry):
        name = entry.name.removeprefix("project/")
        return None if name in LEFT_OUT or "__pycache__" in name else entry.replace(mtime=0, deep=False)

    with tarfile.open(out, "w:xz") as archive:
        archive.add(project, "project", filter=kept)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        freeze(Path(folder), sys.argv[1])
