#!/usr/bin/env python3
"""Time OpenVINO on synthetic images, and print the result as one JSON line."""

import argparse
import json

import numpy as np
import openvino
from timing import add_size_flags, images_per_second


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("--mode", choices=["latency"], required=True)
    parser.add_argument("--precision", choices=["fp32", "bf16"], required=True)
    add_size_flags(parser)
    flags = parser.parse_args()

    shape = (flags.batch_size, 3, flags.image_size, flags.image_size)
    runtime = openvino.Core()
    network = runtime.read_model(flags.model)
    network.reshape(list(shape))
    # Left to itself, OpenVINO takes bf16 wherever the processor has it.
    precision = {"fp32": "f32", "bf16": "bf16"}[flags.precision]
    compiled = runtime.compile_model(
        network, "CPU", {"PERFORMANCE_HINT": "LATENCY", "INFERENCE_PRECISION_HINT": precision}
    )
    request = compiled.create_infer_request()
    images = np.random.default_rng(1).standard_normal(shape, dtype=np.float32)
    request.set_input_tensor(openvino.Tensor(images))
    rate = images_per_second(request.infer, flags)
    print(json.dumps({"version": openvino.__version__, "images_per_second": rate}))


if __name__ == "__main__":
    main()
