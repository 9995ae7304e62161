"""The module shares a process with other libraries and threads, and leaves it as it was."""

import concurrent.futures
import gc
import os
import pathlib
import signal
import sys
import threading
import weakref

import numpy as np
import pytest
import residua

SAME_AS_WEIGHTS = {"epochs": 4, "batch_size": 16}


def status(key):
    lines = pathlib.Path("/proc/self/status").read_text().splitlines()
    return next(line.split()[1] for line in lines if line.startswith(f"{key}:"))


@pytest.mark.parametrize(
    "order", ["residua, torch, sklearn.cluster", "sklearn.cluster, torch, residua"]
)
def test_it_shares_no_library_with_pytorch_or_scikit_learn(script, weights, order):
    done = script(
        f"""
        import {order}
        import numpy as np

        def use_the_others():
            torch.nn.Conv2d(3, 8, 3)(torch.ones(4, 3, 32, 32)).sum().backward()
            sklearn.cluster.KMeans(3).fit(np.random.rand(300, 4))

        torch.set_num_threads(1)
        use_the_others()
        run = residua.train("colours.npz", epochs=4, batch_size=16, out="run")
        use_the_others()
        assert torch.get_num_threads() == 1
        """,
        LD_DEBUG="bindings",
        LD_DEBUG_OUTPUT="loader",
    )
    assert (done.returncode, done.stderr) == (0, "")
    assert pathlib.Path("run/model.safetensors").read_bytes() == weights.read_bytes()
    package = os.path.dirname(residua.__file__)
    crossings = set()
    for log in pathlib.Path().glob("loader.*"):
        for line in log.open():
            if "binding file" in line and line.count(package) == 1:
                user, _, _, owner, *_ = line.split("binding file ")[1].split()
                crossings.add(os.path.basename(owner if package in user else user).split(".")[0])
    assert "libc" in crossings
    allowed = (
        "libc",
        "libm",
        "libdl",
        "libpthread",
        "librt",
        "ld-linux-x86-64",
        "ld-linux-aarch64",
    )
    assert {name for name in crossings if "python" not in name} <= set(allowed)


def test_a_hundred_loads_leak_nothing(colours, weights):
    def use(times):
        for _ in range(times):
            residua.load(weights).predict(images)
        gc.collect()
        return int(status("VmRSS")), status("Threads"), len(os.listdir("/proc/self/fd"))

    images = colours[0].copy()
    references = sys.getrefcount(images)
    kibibytes, *handles = use(20)
    later_kibibytes, *later_handles = use(100)
    # One copy of these weights takes a mebibyte.
    assert later_kibibytes - kibibytes < 4096
    assert later_handles == handles
    assert sys.getrefcount(images) == references


def test_an_interrupted_call_lets_go_of_its_arrays(colours):
    images = colours[0].copy()
    alive = weakref.ref(images)
    with pytest.raises(ZeroDivisionError):
        residua.train((images, colours[1]), no_save=True, callback=lambda _: 1 / 0)
    del images
    gc.collect()
    assert alive() is None


def test_contiguous_images_are_not_copied():
    images = np.random.default_rng(1).integers(256, size=(6000, 128, 128, 3), dtype="u1")
    pathlib.Path("/proc/self/clear_refs").write_text("5")
    before = int(status("VmHWM"))
    residua.train((images, np.arange(6000) % 2), steps=2, image_size=8, no_save=True)
    assert (int(status("VmHWM")) - before) * 1024 < images.nbytes / 3


@pytest.mark.parametrize("models", [1, 2])
def test_two_threads_predict_at_once(colours, weights, models):
    loaded = [residua.load(weights) for _ in range(models)]
    parts = [colours[0][:40], colours[0][40:45]]
    expected = [loaded[0].predict(part) for part in parts]

    def predict(thread):
        for _ in range(30):
            rows = loaded[thread % models].predict(parts[thread])
            np.testing.assert_array_equal(rows, expected[thread])

    with concurrent.futures.ThreadPoolExecutor(2) as pool:
        list(pool.map(predict, [0, 1]))


def test_other_threads_run_meanwhile(colours, weights):
    # With so long an interval, the other thread gets the GIL only if the call gives it up.
    ticks, done = [], threading.Event()

    def tick():
        while not done.wait(0.001):
            ticks.append(None)

    model = residua.load(weights)
    images = np.tile(colours[0], (20, 1, 1, 1))
    interval = sys.getswitchinterval()
    sys.setswitchinterval(100)
    try:
        threading.Thread(target=tick).start()
        model.predict(images)
        assert len(ticks) > 5
    finally:
        done.set()
        sys.setswitchinterval(interval)


def test_a_callback_may_predict_without_changing_the_run(colours, weights):
    model = residua.load(weights, threads=1)
    run = residua.train(
        colours, callback=lambda _: model.predict(colours[0][:2]), **SAME_AS_WEIGHTS
    )
    assert run.weights.read_bytes() == weights.read_bytes()


def test_it_leaves_signals_and_cores_as_they_were(colours):
    before = status("SigCgt"), status("SigIgn"), os.sched_getaffinity(0), dict(os.environ)
    residua.train(colours, epochs=1)
    assert (status("SigCgt"), status("SigIgn"), os.sched_getaffinity(0), dict(os.environ)) == before


def test_it_keeps_a_handler_that_c_code_has_set(script):
    done = script(
        """
        import faulthandler, signal
        import residua

        faulthandler.register(signal.SIGUSR1)
        residua.train("colours.npz", steps=1)
        signal.raise_signal(signal.SIGUSR1)
        """
    )
    assert (done.returncode, "most recent call first" in done.stderr) == (0, True)


def test_a_run_resumes_after_errors_of_its_callback_and_of_its_data(colours):
    np.savez("set.npz", x=colours[0], y=colours[1])

    def load_nothing(event):
        if event.kind == "step" and event.done == 2:
            residua.load("nowhere.safetensors")

    with pytest.raises(residua.Error, match="nowhere"):
        residua.train("set.npz", callback=load_nothing, **SAME_AS_WEIGHTS)
    os.rename("set.npz", "away.npz")
    with pytest.raises(residua.DataError):
        residua.train("set.npz", **SAME_AS_WEIGHTS)
    os.rename("away.npz", "set.npz")
    events = []
    residua.train("set.npz", callback=events.append, **SAME_AS_WEIGHTS)
    assert [event.done for event in events if event.kind == "started"] == [3]


@pytest.mark.parametrize(
    ("number", "raised"), [(signal.SIGINT, KeyboardInterrupt), (signal.SIGTERM, SystemExit)]
)
def test_a_signal_saves_and_the_same_call_resumes(colours, weights, number, raised):
    starts = []

    def interrupt(event):
        starts.extend([event.done] * (event.kind == "started"))
        if event.kind == "step" and event.done == 8:
            os.kill(os.getpid(), number)

    with pytest.raises(raised) as caught:
        residua.train(colours, callback=interrupt, **SAME_AS_WEIGHTS)
    assert "The run is saved in" in caught.value.__notes__[0]
    # Other images are another run, and the call after the one that finishes is a new one too.
    residua.train((colours[0][::-1], colours[1][::-1]), **SAME_AS_WEIGHTS)
    run = residua.train(colours, callback=interrupt, **SAME_AS_WEIGHTS)
    assert starts == [0, 9]
    assert run.weights.read_bytes() == weights.read_bytes()
    assert residua.train(colours, **SAME_AS_WEIGHTS).out != run.out


def test_ctrl_c_ends_work_that_has_no_callback():
    timer = threading.Timer(0.5, os.kill, [os.getpid(), signal.SIGINT])
    timer.start()
    with pytest.raises(KeyboardInterrupt) as caught:
        residua.bench(model="resnet20", batch_size=4, steps=10_000_000)
    assert caught.value.__cause__ is None


def test_a_daemon_threads_run_is_saved_when_python_exits(script):
    done = script(
        """
        import threading
        import residua

        stepping = threading.Event()
        options = dict(epochs=10_000, batch_size=8, out="run")
        options["callback"] = lambda event: stepping.set() if event.kind == "step" else None
        threading.Thread(None, residua.train, None, ["colours.npz"], options, daemon=True).start()
        stepping.wait()
        """
    )
    assert (done.returncode, done.stderr) == (0, "")
    assert os.listdir("run/checkpoints")


def test_a_forked_child_predicts(script, weights):
    done = script(
        """
        import multiprocessing, sys
        import numpy as np, residua

        model, images = residua.load(sys.argv[1]), np.load("colours.npz")["x"]
        expected = model.predict(images)

        def agrees(_):
            return (model.predict(images) == expected).all()

        with multiprocessing.get_context("fork").Pool(1) as pool:
            assert pool.map_async(agrees, [0]).get(30) == [True]
        assert agrees(0)
        """,
        weights,
    )
    assert done.returncode == 0, done.stderr
