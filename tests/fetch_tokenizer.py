"""Copy a hub model's tokenizer to a folder, since the tests themselves run offline: fetch_tokenizer NAME FOLDER."""

import sys
from pathlib import Path

from vocabx.common.files import write_files
from vocabx.common.hub import DESCRIPTION_FILES, model_folder

if __name__ == "__main__":
    source = model_folder(sys.argv[1])
    write_files([source / name for name in DESCRIPTION_FILES if (source / name).is_file()], Path(sys.argv[2]))
