"""Trains and benchmarks ResNets and other convolutional networks.

    run = residua.train(data="flowers", config="fine-tune", epochs=3)
    model = residua.load(run.weights)
    probabilities = model.predict(["rose.jpg"])

Options are the program's flags as keyword arguments: --batch-size 64 is batch_size=64.
"""

import importlib.metadata

from residua._commands import bench, rank, train
from residua._errors import DataError, Error, ResiduaWarning, UsageError
from residua._events import Event
from residua._model import Model, load
from residua._results import Benchmark, Evaluation, Result, Run

__version__ = importlib.metadata.version("residua")

__all__ = [
    "Benchmark",
    "DataError",
    "Error",
    "Evaluation",
    "Event",
    "Model",
    "ResiduaWarning",
    "Result",
    "Run",
    "UsageError",
    "bench",
    "load",
    "rank",
    "train",
]
