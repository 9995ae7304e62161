"""The example notebook runs in a real kernel."""

import pathlib

import huggingface_hub
import nbclient
import nbformat
import pytest

EXAMPLE = pathlib.Path(__file__).parents[2] / "examples/fine_tune.ipynb"


def html_of(notebook):
    nbclient.NotebookClient(notebook, timeout=600).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    return "".join(output.get("data", {}).get("text/html", "") for output in outputs)


def test_the_example_runs():
    try:
        huggingface_hub.hf_hub_download("timm/resnet18.a1_in1k", "config.json")
    except OSError:
        pytest.skip("the model hub cannot be reached")
    notebook = nbformat.read(EXAMPLE, as_version=4)
    checks = "assert scores.metrics['top1'] > 0.9 and probe > 0.9 and difference < 1e-3"
    notebook.cells.append(nbformat.v4.new_code_cell(checks))
    assert "balanced_accuracy" in html_of(notebook)


def test_a_run_shows_a_bar_and_its_curves_and_keeps_names_as_text():
    code = """
import numpy as np, residua
images = np.random.default_rng(1).integers(256, size=(64, 8, 8), dtype="u1")
residua.train((images, ["<b>", "c"] * 32), val_split=0.25, epochs=3, batch_size=16)
"""
    html = html_of(nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(code)]))
    assert '<progress value="9" max="9"' in html
    assert html.count("<polyline") == 3
    assert "&lt;b&gt;" in html
    assert "<b>" not in html
