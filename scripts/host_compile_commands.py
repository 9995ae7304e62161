"""Print a compilation database with one command per file, without nvcc's or compiled headers."""

import json
import pathlib
import re
import sys

entries = json.loads(pathlib.Path(sys.argv[1]).read_text())
by_file = {entry["file"]: entry for entry in entries if "nvcc" not in entry["command"]}
for entry in by_file.values():
    entry["command"] = re.sub(r" -include (\S*|\"[^\"]*)cmake_pch\.hxx\"?", "", entry["command"])
json.dump(list(by_file.values()), sys.stdout)
