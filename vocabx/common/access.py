"""Close a file or folder to whoever cannot read certain other files."""

import os
import stat
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from vocabx.common.errors import VocabxError


@dataclass(frozen=True)
class Readers:
    """Who may read, apart from the owner. By default, nobody."""

    everyone: bool = False
    group: int | None = None

    @classmethod
    def of(cls, files: Iterable[Path], root: Path) -> Self:
        """Those who can read all of `files`, among those who can enter `root`."""
        entered = {root.resolve(), *root.resolve().parents}
        resolved = {file.resolve() for file in files}
        needed = dict.fromkeys(resolved, stat.S_IROTH)
        needed |= {folder: stat.S_IXOTH for file in resolved for folder in file.parents if folder not in entered}
        groups = set()
        for path, others_bit in needed.items():
            status = path.stat()
            open_to_group = status.st_mode & (others_bit << 3)
            if open_to_group and status.st_mode & others_bit:
                continue
            # With an access list, the group's bits stand for the users in that list.
            if not open_to_group or (_has_access_list(path) and not _has_access_list(root)):
                return cls()
            groups.add(status.st_gid)
        if len(groups) == 1:
            return cls(group=groups.pop())
        return cls(everyone=not groups)

    def restrict(self, path: Path) -> None:
        """Take away the rights of all others. None is ever added."""
        if self.everyone:
            return
        status = path.stat()
        barred = stat.S_IRWXO if status.st_gid == self.group else stat.S_IRWXO | stat.S_IRWXG
        if status.st_mode & barred:
            try:
                path.chmod(stat.S_IMODE(status.st_mode) & ~barred)
            except PermissionError:
                raise VocabxError(
                    f"{path} would show the logs to people who cannot read them; have its owner run chmod go= on it"
                ) from None


def _has_access_list(path: Path) -> bool:
    try:
        return hasattr(os, "listxattr") and "system.posix_acl_access" in os.listxattr(path)
    except OSError:  # the file system has no such attributes
        return False
