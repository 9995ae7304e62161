"""The live page and the report, in Chromium, from runs of two ranks.

With RESIDUA_SCREENSHOTS naming a folder, it leaves pictures there.
"""

import base64
import os
import pathlib
import shutil
import signal
import subprocess

import pytest
from selenium.webdriver.common.by import By


def text_of(browser):
    return browser.execute_script("return document.querySelector('main').textContent")


def check_layout_and_safety(browser, name):
    for width, height in [(1280, 800), (375, 700)]:
        metrics = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)
        assert browser.execute_script("return document.documentElement.scrollWidth") <= width
        if folder := os.environ.get("RESIDUA_SCREENSHOTS"):
            shot = browser.execute_cdp_cmd(
                "Page.captureScreenshot", {"captureBeyondViewport": True}
            )
            pathlib.Path(folder, f"{name}-{width}.png").write_bytes(base64.b64decode(shot["data"]))
    assert browser.find_elements(By.CSS_SELECTOR, "img, main script") == []
    assert browser.get_log("browser") == []
    fetched = browser.execute_script(
        "return performance.getEntriesByType('resource').map((entry) => entry.name)"
    )
    assert all(url.startswith("http://127.0.0.1:") for url in fetched)
    assert "NaN" not in browser.execute_script("return document.querySelector('main').innerHTML")


def test_the_page_follows_a_run(cluster, sensors, gpu_user, site_of, browser):
    cluster.variables |= {
        "LD_LIBRARY_PATH": f"{sensors.nvidia()}:{sensors.intel()}",
        "STAND_IN_PID": str(gpu_user.pid),
        "RESIDUA_TOKEN": "0123456789abcdef",
    }
    flags = "--steps 1000000 --batch-size 4 --lr 0.001 --no-save --serve 0 --interval 0.3"
    job = cluster.train(2, flags)
    browser.get(site_of(job).url("/?token=0123456789abcdef"))

    def tiles():
        return browser.execute_script(
            "return [...document.querySelectorAll('.tile b')].map((tile) => tile.textContent)"
        )

    job.until(lambda: len(tiles()) == 3 and "?" not in tiles())
    first = text_of(browser)
    job.until(lambda: text_of(browser) != first and "? ms" not in text_of(browser))
    for words in ["on 2 ranks", "GPU is lost", "power-capped", "MIG 1g.5gb", gpu_user.args[0]]:
        assert words in text_of(browser)
    assert len(browser.find_elements(By.CSS_SELECTOR, ".device")) == 1 + 4 + 3
    assert len(browser.find_elements(By.CSS_SELECTOR, ".rank .bar div")) == 2 * 3
    check_layout_and_safety(browser, "page")

    os.kill(job.rank(1), signal.SIGSTOP)
    job.until(lambda: browser.find_elements(By.CSS_SELECTOR, ".rank.stale") and tiles()[0] == "0")
    os.kill(job.rank(1), signal.SIGCONT)
    job.until(lambda: not browser.find_elements(By.CSS_SELECTOR, ".rank.stale"))
    job.process.send_signal(signal.SIGTERM)
    assert job.finish() == 75
    browser.implicitly_wait(30)
    assert "the job has ended" in browser.find_element(By.CSS_SELECTOR, "#alert:not([hidden])").text


def test_host_and_user_names_stay_text(cluster, sensors, gpu_user, site_of, browser, markup):
    if os.geteuid() != 0:
        pytest.skip("names of one's own choice need root")
    users = cluster.folder / "passwd"
    users.write_text("<b>ada</b>\x1b[2J:x:0:0::/:/bin/sh\n")
    cluster.variables |= {
        "LD_LIBRARY_PATH": sensors.nvidia(),
        "STAND_IN_PID": str(gpu_user.pid),
        "NAME": markup,
    }
    name_host = "import os, socket; socket.sethostname(os.environ['NAME'])"
    script = cluster.script(
        "renamed", f'python -c "{name_host}" && mount --bind {users} /etc/passwd && exec "$@"'
    )
    command = [cluster.program, "monitor", "--serve", "0", "--watch", "0.3"]
    job = cluster.start("unshare", "--uts", "--mount", script, *command)
    site = site_of(job)
    browser.get(site.url())
    job.until(lambda: "<b>ada</b>" in text_of(browser) and "<b>ada</b>" in job.out.read_text())
    assert browser.execute_script("return document.querySelector('h2').textContent") == markup
    check_layout_and_safety(browser, "names")
    assert "\x1b" not in job.out.read_text()
    subprocess.run(
        ["promtool", "check", "metrics"], input=site.get("/metrics").encode(), check=True
    )


def test_the_report_draws_runs_benchmarks_and_a_diagnosis(cluster, browser, markup):
    name = markup.replace("/", "")
    for split in ["train", "val"]:
        shutil.move(cluster.folder / "data" / split / "a", cluster.folder / "data" / split / name)
    assert cluster.train(2, "--epochs 6 --batch-size 6 --train-accuracy --out run").finish() == 0
    work = "--model resnet20 --device cpu --threads 1"
    for ranks in [1, 2]:
        sweep = f"bench {work} --batch-size 4,16 --json {ranks}.json"
        assert cluster.launch(f"-np {ranks}", sweep).finish() == 0
    diagnose = f"diagnose {work} --batch-size 4 --rounds 3 --out diagnosis"
    assert cluster.launch("-np 2", diagnose).finish() in (0, 4, 5)
    wide = "--data synthetic --classes 40 --val-images 200 --steps 2 --out wide --model resnet20"
    assert (
        cluster.start(cluster.program, "train", *wide.split(), "--val-data=synthetic").finish() == 0
    )
    shutil.move(cluster.folder / "run", cluster.folder / name)
    sources = [name, "wide", "1.json", "2.json", "diagnosis"]
    assert cluster.start(cluster.program, "report", *sources).finish() == 0

    browser.get((cluster.folder / "report.html").as_uri())
    assert "damaged" not in text_of(browser)
    plots = browser.find_elements(By.CSS_SELECTOR, "svg[role=img]")
    assert [plot.get_attribute("aria-label") for plot in plots] == [
        "Loss by epoch",
        "Top-1 accuracy, % by epoch",
        "Learning rate by epoch",
        "Images a second by epoch",
        "Images a second by ranks",
        "Scaling efficiency, % by ranks",
        "Images a second by batch size",
        "Step time, ms by step",
    ]
    matrix = browser.execute_script(
        "return [...document.querySelectorAll('.matrix tr')].map((row) =>"
        " [...row.cells].map((cell) => cell.textContent))"
    )
    assert [row[0] for row in matrix[1:]] == [f"0 {name}", "1 b", "2 c"]
    assert [sum(map(int, row[1:-1])) for row in matrix[1:]] == [1, 1, 1]
    assert browser.find_element(By.TAG_NAME, "canvas").get_attribute("width") == "40"
    assert "Scaling efficiency" in text_of(browser)
    check_layout_and_safety(browser, "report")
