#!/usr/bin/env python3
"""Time ONNX Runtime on synthetic images, and print the result as one JSON line."""

import argparse
import json
import os

import numpy as np
import onnxruntime
from timing import add_size_flags, images_per_second


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("--mode", choices=["any-batch", "fixed-batch"], required=True)
    add_size_flags(parser)
    flags = parser.parse_args()

    # All of its graph optimisations are on by default.
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = len(os.sched_getaffinity(0))
    if flags.mode == "fixed-batch":
        options.add_free_dimension_override_by_name("batch", flags.batch_size)
    session = onnxruntime.InferenceSession(flags.model, options)
    shape = (flags.batch_size, 3, flags.image_size, flags.image_size)
    inputs = {"images": np.random.default_rng(1).standard_normal(shape, dtype=np.float32)}

    rate = images_per_second(lambda: session.run(None, inputs), flags)
    print(json.dumps({"version": onnxruntime.__version__, "images_per_second": rate}))


if __name__ == "__main__":
    main()
