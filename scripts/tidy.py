"""Run clang-tidy on C++ files: tidy.py TOOLS BUILD "CLANG FLAGS" together|apart FILE...

`together` checks the files in the unity build's groups, which takes a third of the time. Only
`apart` finds a missing include, and runs the few checks that ignore included files.

Parsing the libraries' headers is most of the work, so files share compiled ones. A file is given
only those that it includes anyway.
"""

import collections
import concurrent.futures
import json
import os
import pathlib
import re
import shlex
import subprocess
import sys
import sysconfig
import tempfile
from typing import NamedTuple

import nanobind

SLOW_HEADERS = (
    "algorithm",
    "chrono",
    "filesystem",
    "functional",
    "string",
    "fmt/format.h",
    "gtest/gtest.h",
    "gmock/gmock.h",
    "nlohmann/json.hpp",
)
FILES_THAT_REPAY_COMPILING = 3


class Headers(NamedTuple):
    names: tuple[str, ...]
    flags: tuple[str, ...]


class Compilation(NamedTuple):
    file: str
    flags: list[str]


def sources_of(file: str) -> list[str]:
    """A unity build's file stands for those that it includes."""
    if "/Unity/" not in file:
        return [file]
    return re.findall(r'#include "(.*)"', pathlib.Path(file).read_text())


def compilation_by_source(build: pathlib.Path) -> dict[str, Compilation]:
    """Kernels get the emulator's flags, since clang cannot follow nvcc's."""
    compilations: dict[str, Compilation] = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        compiler, *words = shlex.split(entry["command"])
        if "nvcc" in compiler:
            continue
        kept = ["-x", "c++"]
        for word in words[: words.index("-o")]:
            kept.append(word)
            if word.endswith("cmake_pch.hxx"):
                del kept[-2:]
        compilations |= dict.fromkeys(sources_of(entry["file"]), Compilation(entry["file"], kept))
    return compilations


def python_module() -> dict[str, Compilation]:
    """pip compiles this file, so the build has no command for it."""
    file = os.path.abspath("src/python/native.cpp")
    flags = ["-x", "c++", "-std=c++20", "-Iinclude"]
    for folder in (nanobind.include_dir(), sysconfig.get_path("include")):
        flags += ["-isystem", folder]
    return {file: Compilation(file, flags)}


def shareable_headers(clang: pathlib.Path, file: str, flags: list[str]) -> Headers:
    included = subprocess.check_output([clang, *flags, "-M", file], text=True).split()
    folder_and_name = {"/".join(path.split("/")[-2:]) for path in included}
    names = [
        name
        for name in SLOW_HEADERS
        if any(path == name or path.endswith(f"/{name}") for path in folder_and_name)
    ]
    ours = ("-I", "-DRESIDUA_", "-Dresidua_", "-DHWY_")
    return Headers(tuple(names), tuple(flag for flag in flags if not flag.startswith(ours)))


def compile_headers(clang: pathlib.Path, headers: Headers, output: pathlib.Path) -> None:
    source = output.with_suffix(".h")
    source.write_text("".join(f"#include <{name}>\n" for name in headers.names))
    options = ["-fpch-instantiate-templates", "-x", "c++-header"]
    subprocess.run([clang, *headers.flags, *options, source, "-o", output], check=True)


def passes(clang_tidy: pathlib.Path, file: str, flags: list[str]) -> bool:
    command = [str(clang_tidy), "--quiet", "--config-file=.clang-tidy", file, "--", *flags]
    result = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    print(result.stdout, end="", flush=True)
    return result.returncode == 0


def main(tools: str, build: str, clang_flags: str, grouping: str, *names: str) -> int:
    clang = pathlib.Path(tools, "clang")
    built = compilation_by_source(pathlib.Path(build)) | python_module()
    sources = [os.path.abspath(name) for name in names]
    if unknown := [source for source in sources if source not in built]:
        sys.exit(f"no target compiles {', '.join(unknown)}; run ./run --with-cuda build")
    flags: dict[str, list[str]] = {}
    for source in sources:
        file = built[source].file if grouping == "together" else source
        flags[file] = built[source].flags + shlex.split(clang_flags)
    files = list(flags)

    with (
        tempfile.TemporaryDirectory() as folder,
        concurrent.futures.ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool,
    ):
        needs = list(pool.map(lambda file: shareable_headers(clang, file, flags[file]), files))
        compiled = {
            headers: pathlib.Path(folder, f"{number}.pch")
            for number, (headers, users) in enumerate(collections.Counter(needs).items())
            if headers.names and users >= FILES_THAT_REPAY_COMPILING
        }
        list(pool.map(lambda headers: compile_headers(clang, headers, compiled[headers]), compiled))
        for file, headers in zip(files, needs, strict=True):
            if headers in compiled:
                flags[file] += ["-include-pch", str(compiled[headers])]
        results = list(
            pool.map(lambda file: passes(clang.with_name("clang-tidy"), file, flags[file]), files)
        )
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
