"""Which CUDA toolkit ./run accepts beside which GPU, with stand-ins for nvcc and nvidia-smi."""

import pathlib
import subprocess

import pytest

SCRIPT = pathlib.Path(__file__).parents[2] / "scripts/cuda.sh"


@pytest.mark.parametrize(
    ("chip", "driver", "cuda", "cudnn_minor", "suits"),
    [
        ("9.0", "580.65", 13, 19, True),
        ("9.0", "550.54", 13, 19, False),
        ("9.0", "550.54", 12, 19, True),
        ("7.0", "580.65", 13, 10, False),
        ("7.0", "580.65", 12, 11, False),
        ("7.0", "580.65", 12, 10, True),
        ("", "", 13, 19, True),
    ],
)
def test_a_toolkit_must_suit_the_gpu_in_sight(tmp_path, chip, driver, cuda, cudnn_minor, suits):
    (tmp_path / "cudnn_version.h").write_text(
        f"#define CUDNN_MAJOR 9\n#define CUDNN_MINOR {cudnn_minor}\n"
    )
    commands = f"""
        nvidia-smi() {{ [[ $1 == *driver* ]] && echo {driver} || echo {chip}; }}
        nvcc() {{ echo "Cuda compilation tools, release {cuda}.0"; }}
        source "{SCRIPT}"
        suits_this_machine nvcc "{tmp_path}"
    """
    assert subprocess.run(["bash", "-c", commands], check=False).returncode == (0 if suits else 1)


@pytest.mark.parametrize(("toolkit", "updated"), [("cuda12", ["cuda12"]), ("of-the-site", [])])
def test_a_remembered_toolkit_is_updated_only_if_it_is_ours(tmp_path, toolkit, updated):
    (tmp_path / "cuda").write_text(f"{tmp_path}/{toolkit}/bin/nvcc\ninclude\nlibrary\n\n")
    commands = f"""
        unset RESIDUA_CUDA_ARCHITECTURE
        deps="{tmp_path}"
        conda_environment() {{ echo "$1"; }}
        source "{SCRIPT}"
        choose_cuda
    """
    assert subprocess.check_output(["bash", "-c", commands], text=True).split() == updated
