"""Print a compilation database with one command per file, without nvcc's or compiled headers."""

import json
import pathlib
import re
import sys


def sources_of(file: str) -> list[str]:
    """A unity build's file stands for those that it includes."""
    if "/Unity/" not in file:
        return [file]
    return re.findall(r'#include "(.*)"', pathlib.Path(file).read_text())


by_file = {}
for entry in json.loads(pathlib.Path(sys.argv[1]).read_text()):
    if "nvcc" in entry["command"]:
        continue
    command = re.sub(r" -include (\S*|\"[^\"]*)cmake_pch\.hxx\"?", "", entry["command"])
    for source in sources_of(entry["file"]):
        by_file[source] = entry | {
            "file": source,
            "command": command.replace(entry["file"], source),
        }
json.dump(list(by_file.values()), sys.stdout)
