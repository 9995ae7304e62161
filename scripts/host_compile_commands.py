"""Print a compilation database with one command per file, and none of nvcc's."""

import json
import pathlib
import sys

entries = json.loads(pathlib.Path(sys.argv[1]).read_text())
by_file = {entry["file"]: entry for entry in entries if "nvcc" not in entry["command"]}
json.dump(list(by_file.values()), sys.stdout)
