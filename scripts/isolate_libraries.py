"""Makes a wheel's shared libraries private: isolate_libraries.py PACKAGE_FOLDER STRIP_PROGRAM

A Python process may hold other copies of libstdc++, OpenMP, oneDNN or libjpeg, often older ones,
and PyTorch loads its own for all to see. The dynamic loader would then bind our calls to those, or
theirs to ours. New file names, which is all that auditwheel gives, do not prevent that. So every
library, every symbol that one of them defines, and every symbol version gets a name of ours.
"""

import os
import pathlib
import subprocess
import sys
import tempfile

from elftools.elf.elffile import ELFFile
from elftools.elf.gnuversions import GNUVerDefSection
from elftools.elf.sections import SymbolTableSection


def is_elf(file: pathlib.Path) -> bool:
    with file.open("rb") as stream:
        return stream.read(4) == b"\x7fELF"


def patch(file: pathlib.Path, *options: str) -> str:
    return subprocess.check_output(["patchelf", *options, file], text=True).strip()


def defined_symbols(file: pathlib.Path) -> set[str]:
    with file.open("rb") as stream:
        table = ELFFile(stream).get_section_by_name(".dynsym")
        assert isinstance(table, SymbolTableSection)
        return {
            symbol.name
            for symbol in table.iter_symbols()
            if symbol.name and symbol["st_shndx"] not in ("SHN_UNDEF", "SHN_ABS")
        }


def defined_versions(file: pathlib.Path) -> set[str]:
    """Returns names such as GLIBCXX_3.4.32. The first entry is only the library's own name."""
    with file.open("rb") as stream:
        table = ELFFile(stream).get_section_by_name(".gnu.version_d")
        if not isinstance(table, GNUVerDefSection):
            return set()
        return {next(names).name for _, names in list(table.iter_versions())[1:]}


def rename_versions(file: pathlib.Path, versions: set[str]) -> None:
    """Lower case keeps a name's length and place. Its hash goes stale alike in the library that
    defines it and in those that need it, and the loader only compares the two."""
    with file.open("r+b") as stream:
        table = ELFFile(stream).get_section_by_name(".dynstr")
        assert table is not None
        names = table.data()
        for version in versions:
            names = names.replace(f"\0{version}\0".encode(), f"\0{version.lower()}\0".encode())
        stream.seek(table["sh_offset"])
        stream.write(names)


def isolate(package: pathlib.Path, strip: str) -> None:
    # A wheel cannot hold links, and would get a copy of the library for each.
    for link in [file for file in package.rglob("*") if file.is_symlink()]:
        link.unlink()
    files = [file for file in package.rglob("*") if file.is_file() and is_elf(file)]
    # Programs and modules have no soname. They are opened by their path, and keep their name.
    sonames = {file: name for file in files if (name := patch(file, "--print-soname"))}
    symbols = {name for library in sonames for name in defined_symbols(library)}
    # The modules' instances of C++ templates must not be shared either.
    symbols |= {name for file in files for name in defined_symbols(file) if name.startswith("_Z")}
    versions = {name for library in sonames for name in defined_versions(library)}
    with tempfile.NamedTemporaryFile("w") as renaming:
        renaming.writelines(f"{name} {name}.residua\n" for name in sorted(symbols))
        renaming.flush()
        for file in files:
            subprocess.run([strip, "--strip-unneeded", file], check=True)
            rename_versions(file, versions)
            folders = [os.path.relpath(package / to, file.parent) for to in ("lib", "lib/residua")]
            options = ["--set-rpath", ":".join(f"$ORIGIN/{folder}" for folder in folders)]
            for name in set(patch(file, "--print-needed").split()) & set(sonames.values()):
                options += ["--replace-needed", name, f"residua-{name}"]
            if file in sonames:
                options += ["--set-soname", f"residua-{sonames[file]}"]
            patch(file, "--rename-dynamic-symbols", renaming.name, *options)
    for library, name in sonames.items():
        library.rename(library.with_name(f"residua-{name}"))


if __name__ == "__main__":
    isolate(pathlib.Path(sys.argv[1]), sys.argv[2])
