"""The modulefile, the manual page, the completions and the ReFrame check, each in its real tool."""

import re

import pytest

SMALL = "--model resnet20 --batch-size 2 --image-size 8 --threads 1"
REFRAME = (
    f"reframe -c $PREFIX/share/residua/deploy/reframe_check.py --nocolor -S 'flags={SMALL}' -r"
)


def test_the_modulefile_finds_its_installation_also_through_a_link(shell, prefix):
    script = """
        mkdir -p tree/residua && ln -sf $PREFIX/share/modulefiles/residua/* tree/residua/
        PATH=/usr/bin:/bin; source /usr/share/modules/init/bash
        module use {} && module load residua && type -P residua &&
            module unload residua && ! type -P residua
    """
    for tree in ["$PREFIX/share/modulefiles", "$PWD/tree"]:
        assert shell(script.format(tree)) == f"{prefix}/bin/residua\n"


def test_the_manual_page_is_sound_and_has_every_flag(shell):
    page = "$PREFIX/share/man/man1/residua.1"
    assert (
        re.findall(
            "(?:WARNING|ERROR|UNSUPP): (?!missing date).*", shell(f"mandoc -T lint {page}; true")
        )
        == []
    )
    text = re.sub(".\b", "", shell(f"mandoc -T ascii -O width=999 {page}"))
    for command in ["train", "diagnose", "data pack", "launch"]:
        section = text.split(f"   residua {command}\n")[1].split("\n   residua ")[0]
        flags = set(
            re.findall(
                r"^ +(?:-\w+, *)?(--[a-z0-9-]+)", shell(f"residua {command} --help"), re.MULTILINE
            )
        )
        assert len(flags) > 5
        assert flags - {"--help"} <= set(re.findall("--[a-z0-9-]+", section))


COMPLETIONS = [
    ("residua diag", "diagnose"),
    ("residua data pa", "pack"),
    ("residua diagnose --expect-g", "--expect-gpus"),
    ("residua train --optimizer la", "lars"),
    ("residua launch -np 2 bench --allr", "--allreduce"),
    ("residua launch --max-r", "--max-restarts"),
    ("residua as pytorch_s", "pytorch_synthetic_benchmark"),
]


def test_bash_completes(shell):
    for line, expected in [*COMPLETIONS, ("residua train --data fl", "")]:
        script = f"""
            source $PREFIX/share/bash-completion/completions/residua
            COMP_WORDS=({line}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
            _residua residua "${{COMP_WORDS[-1]}}" "${{COMP_WORDS[-2]}}"; echo "${{COMPREPLY[@]}}"
        """
        assert shell(script) == expected + "\n"


def test_zsh_completes(shell, tmp_path):
    (tmp_path / "flowers").touch()
    cases = [
        *COMPLETIONS,
        ("residua train --data flo", "flowers"),
        ("residua bench --device=cp", "=cpu"),
    ]
    # A function in the program's place prints what the shell has made of each line.
    typed = "".join(f"zpty -w shell $'{line}\\t'\n" for line, _ in cases)
    output = shell(
        f"""
        zmodload zsh/zpty
        TERM=dumb zpty shell zsh -f
        zpty -w shell 'fpath=($PREFIX/share/zsh/site-functions $fpath)'
        zpty -w shell 'autoload compinit; compinit -u -D'
        zpty -w shell 'residua() {{ echo "<$*>" >>lines }}'
        {typed}
        zpty -w shell exit
        zpty -r shell >/dev/null
        cat lines
        """,
        program="zsh",
    )
    for (_, expected), line in zip(cases, output.splitlines(), strict=True):
        assert line.endswith(expected + ">")


def test_reframe_passes_this_node_and_reports_its_speed(shell):
    log = shell(REFRAME)
    assert "Ran 2/2 test case(s) from 2 check(s) (0 failure(s)" in log
    assert len(re.findall(r"P: (?:speed|slowest_device): \d\S* images/s", log)) == 2


@pytest.mark.parametrize(
    ("check", "reason"), [("Diagnose", "the verdict is fail"), ("Bench", "--device cuda")]
)
def test_reframe_fails_where_a_gpu_is_asked_for_and_missing(shell, check, reason):
    log = shell(f"{REFRAME} -n Residua{check} -S gpus_per_node=1", code=1)
    assert re.search(f"sanity error: .*{reason}", log)
