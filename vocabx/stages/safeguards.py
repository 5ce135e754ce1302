"""Keep a project's logs and private patterns from other people and from git. Every stage begins with this."""

from collections.abc import Iterator
from pathlib import Path

from vocabx.common.access import Readers
from vocabx.common.errors import VocabxError
from vocabx.common.git import exclude, git, literal_rule
from vocabx.config.layout import Layout
from vocabx.config.params import Params
from vocabx.corpus.private_patterns import patterns_path, read_patterns
from vocabx.corpus.readers.paths import LOG_NAME, log_files

KEEP = ".keep"  # git removes an empty folder, and DVC would make it again for everyone
PUBLIC_IN_RELEASE = ("model", "release.json")  # a server may run as another user


def safeguard(params: Params, layout: Layout) -> None:
    close_copies(readers_of_logs(params, layout), layout)
    keep_out_of_git(params, layout)
    _require_patterns(params, layout.params.parent)


def readers_of_logs(params: Params, layout: Layout) -> Readers:
    """Who can read every log that the project copies. If `schedule.source` is gone, nobody is known to."""
    root = layout.params.parent
    source = _files_of(params.schedule.source, root)
    if params.schedule.source and not source:
        return Readers()
    corpora = params.corpus.path, params.bytes.corpus, params.bytes.known_corpus, params.bytes.task_corpus
    try:
        return Readers.of([*source, *(file for corpus in corpora for file in _files_of(corpus, root))], root)
    except FileNotFoundError:  # rotated just now
        return Readers()


def close_copies(readers: Readers, layout: Layout) -> None:
    """Close folders, not files: DVC makes each cached file readable by all, and checks files out by the umask."""
    if readers.everyone:
        return
    for folder in (layout.logs.parent, layout.reports):
        folder.mkdir(exist_ok=True)
        readers.restrict(folder)
    (layout.reports / KEEP).touch()
    if layout.locks.parent.is_dir():  # .dvc, with the cache, the saved training state and the experiments' folders
        readers.restrict(layout.locks.parent)
    for path in layout.releases.glob("[0-9]*/*"):
        if path.name not in PUBLIC_IN_RELEASE:
            readers.restrict(path)


def keep_out_of_git(params: Params, layout: Layout) -> None:
    root = layout.params.parent
    rules = list(_source_rules(params.schedule.source, layout))
    for path in (layout.reports / KEEP, patterns_path(params.protect, root)):
        if relative := _inside(path, root):
            rules.append(literal_rule(relative))
    exclude(root, rules)


def _source_rules(source: str | None, layout: Layout) -> Iterator[str]:
    """Ignore rules for the logs that a server writes inside the project, and for those that it will add."""
    if source is None:
        return
    root = layout.params.parent
    path = root / Path(source).expanduser()
    folder = _inside(path, root) if path.is_dir() else None
    shared = {Path(), *(Path(name) for name in ("data", "reports", "models", "stages", "flows"))}
    if folder and folder not in shared:
        yield f"{literal_rule(folder)}/"
        return
    for file in _files_of(source, root):
        if not (relative := _inside(file, root)):
            continue
        yield literal_rule(relative)
        yield f"{literal_rule(relative)}[._-][0-9]*"  # once rotated
        yield f"{literal_rule(relative)}.[gbxz][zs]*"  # or compressed
        name = LOG_NAME.fullmatch(file.name)
        if name and not path.is_file() and relative.parent != Path("reports"):
            yield f"{literal_rule(relative.parent).removesuffix('/.')}/*.{name['suffix']}*"


def _require_patterns(params: Params, root: Path) -> None:
    path = patterns_path(params.protect, root)
    if params.protect.patterns_file is None and not path.exists():
        return
    if read_patterns(path) and params.protect.patterns_file is None:
        raise VocabxError(f"{path} is not in use; set protect.patterns_file to it, as `vocabx run` does")
    relative = _inside(path, root)
    if relative and git(root, "ls-files", "--", f":(literal){relative}", check=False):
        raise VocabxError(f"git tracks the private patterns; run `git rm --cached {relative}`, and check its history")


def _files_of(corpus: str | None, root: Path) -> list[Path]:
    """None if it is missing, which is for the stage that reads it to report."""
    if corpus is None:
        return []
    try:
        files = log_files(root / Path(corpus).expanduser())
    except (VocabxError, OSError):
        return []
    return [*files.train, *files.test, *files.validation]


def _inside(path: Path, root: Path) -> Path | None:
    resolved = path.resolve()
    return resolved.relative_to(root.resolve()) if resolved.is_relative_to(root.resolve()) else None
