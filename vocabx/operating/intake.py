"""Copy the records that `schedule.source` has gained into the project's logs.

Records are compared, not files, so a log may grow, be renamed or be deleted. A repeat is copied only while the
source holds more copies than the project does.
"""

import json
from collections import Counter
from datetime import UTC, datetime
from pathlib import Path

from xopen import xopen

from vocabx.common.errors import VocabxError
from vocabx.common.files import replacing
from vocabx.config.layout import Layout
from vocabx.config.params import Params
from vocabx.corpus.readers.logs import Logged, LogReader
from vocabx.corpus.readers.paths import NoLogsError
from vocabx.corpus.splits import digest
from vocabx.stages.safeguards import readers_of_logs


def take_in(params: Params) -> int:
    """Returns how many records were new."""
    if params.schedule.source is None:
        return 0
    logs = Path(params.corpus.path).expanduser()
    project_reader = LogReader(params.corpus)
    source_reader = LogReader(params.corpus)
    if not logs.is_dir() or any(path.parent != logs for path in project_reader.files().train):
        raise VocabxError("schedule.source needs corpus.path to be a folder of log files, to copy new records into")
    try:
        files = source_reader.files(params.schedule.source).train
    except NoLogsError:
        return 0
    known = Counter(map(_identity, project_reader.records(project_reader.files().train)))

    def is_new(logged: Logged) -> bool:
        identity = _identity(logged)
        known[identity] -= 1
        return known[identity] < 0 and not logged.reading.refusal

    taken = 0
    # Not .jsonl, beside which the older logs of other kinds would be in doubt.
    with replacing(logs / f"{datetime.now(UTC):%Y%m%d-%H%M%S-%f}.ndjson.gz", optional=True) as temporary:
        with xopen(temporary, "wb", threads=0) as file:
            for logged in filter(is_new, source_reader.records(files)):
                file.write(json.dumps(logged.record, ensure_ascii=False, default=str).encode(errors="replace") + b"\n")
                taken += 1
        source_reader.finish()
        readers_of_logs(params, Layout()).restrict(temporary)
        if not taken:
            temporary.unlink()
    return taken


def _identity(logged: Logged) -> int:
    return digest(ascii((logged.user, *logged.reading[1:])))
