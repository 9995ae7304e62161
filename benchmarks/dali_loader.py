#!/usr/bin/env python3
"""Time DALI's CPU pipeline on the work of `residua data bench`, and print JSON."""

import json
import os
import sys
import time

from nvidia.dali import Pipeline, fn

BATCH_SIZE, UNTIMED, TIMED = 32, 30, 100


def main() -> None:
    pipeline = Pipeline(BATCH_SIZE, len(os.sched_getaffinity(0)), device_id=None)
    with pipeline:
        files, labels = fn.readers.file(file_root=sys.argv[1], random_shuffle=True)
        crops = fn.decoders.image_random_crop(files, device="cpu", random_area=[0.08, 1.0])
        squares = fn.resize(crops, size=[224, 224])
        pipeline.set_outputs(fn.flip(squares, horizontal=fn.random.coin_flip()), labels)
    pipeline.build()
    finished = []
    for _ in range(UNTIMED + TIMED):
        pipeline.run()
        finished.append(time.perf_counter())
    seconds = finished[-1] - finished[UNTIMED - 1]
    print(json.dumps({"images_per_second": BATCH_SIZE * TIMED / seconds}))


if __name__ == "__main__":
    main()
