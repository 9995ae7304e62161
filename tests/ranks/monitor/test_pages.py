"""The live page and the report, in Chromium, from runs of two ranks.

With RESIDUA_SCREENSHOTS naming a folder, it leaves pictures there.
"""

import base64
import csv
import json
import os
import pathlib
import re
import shutil
import signal
import subprocess
import urllib.parse
from xml.etree import ElementTree

import pytest
from selenium.webdriver.common.by import By


def text_of(browser):
    return browser.execute_script("return document.querySelector('main').textContent")


def cells_of(browser, selector):
    """Returns the text in each row of the first table that the selector finds."""
    return browser.execute_script(
        "return [...document.querySelector(arguments[0]).querySelectorAll('tr')].map((row) =>"
        " [...row.cells].map((cell) => cell.textContent))",
        selector,
    )


def plots_of(browser):
    plots = browser.find_elements(By.CSS_SELECTOR, "svg[role=img]")
    return [plot.get_attribute("aria-label") for plot in plots]


def open_report(cluster, browser, *sources):
    job = cluster.start(cluster.program, "report", *sources)
    assert job.finish() == 0, job.err.read_text()
    browser.get((cluster.folder / "report.html").as_uri())
    assert "damaged" not in text_of(browser)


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
    foreign = "img:not(.mistake > [src^='data:image/jpeg;base64,']), main script"
    assert browser.find_elements(By.CSS_SELECTOR, foreign) == []
    assert browser.get_log("browser") == []
    fetched = browser.execute_script(
        "return performance.getEntriesByType('resource').map((entry) => entry.name)"
    )
    assert all(url.startswith("http://127.0.0.1:") for url in fetched)
    drawn = browser.execute_script("return document.querySelector('main').innerHTML")
    assert not re.search("NaN|undefined", re.sub('base64,[^"]*', "", drawn))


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
    assert "validation top-1" in text_of(browser)
    assert tiles()[2].endswith("%")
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


def test_the_report_keeps_old_and_new_apart_and_draws_their_trend(cluster, browser):
    sweep = "bench --model resnet20 --image-size 8 --steps 1 --device cpu --batch-size 2,4"
    sweep += " --json result.json"
    result = cluster.start(cluster.program, *sweep.split()).result()
    for name, day, speed in [("c", 9, 50), ("a", 0, 100), ("b", 4, 90)]:
        for run in result["runs"]:
            run |= {"time": 1.8e9 + 86400 * day, "images_per_second": speed * run["batch_size"]}
        (cluster.folder / f"{name}.json").write_text(json.dumps(result))
    open_report(cluster, browser, "c.json", "a.json", "b.json")
    dots = browser.execute_script(
        "return [...document.querySelectorAll('circle title')].map((dot) => dot.textContent)"
    )
    for name, speed in [("a", 400), ("b", 360), ("c", 200)]:
        assert f"{name}.json: resnet20 fp32 8 px, 1 rank: {speed} at 4" in dots
    assert plots_of(browser)[-1] == "Trend, images a second by day after 2027-01-15"
    trend = [dot.split(": ")[-1] for dot in dots if dot.startswith("resnet20 fp32 8 px, batch 2")]
    assert trend == ["200 at 0", "180 at 4", "100 at 9"]
    check_layout_and_safety(browser, "trend")


def test_the_report_folds_the_devices_that_passed(cluster, browser):
    own = "diagnose --model resnet20 --image-size 8 --batch-size 2 --device cpu --rounds 3"
    own += " --test-memory 0"
    result = cluster.start(cluster.program, *own.split(), "--json", "result.json").result()
    (cluster.folder / "saved").mkdir()
    evidence = result["devices"][0]["evidence"]
    for rank in range(512):
        evidence |= {
            "rank": rank,
            "ranks": 512,
            "host": f"node{rank // 4:03}",
            "label": f"CPU {rank % 4}",
        }
        evidence["alone"] = [60 if rank in (29, 401) else 100] * 5
        (cluster.folder / f"saved/rank-{rank}-x.json").write_text(json.dumps(result))
    cluster.start(cluster.program, "diagnose", "--from", "saved", "--json", "result.json").result(4)
    open_report(cluster, browser, "result.json")
    shown = browser.find_element(By.TAG_NAME, "main").text
    assert "Bad nodes: node[007,100]" in shown
    assert "510 devices more, of which 510 passed" in shown
    assert re.findall(r"node\d+ CPU \d", shown) == ["node007 CPU 1", "node100 CPU 1"] * 2
    check_layout_and_safety(browser, "cluster")


def test_the_report_draws_runs_benchmarks_and_a_diagnosis(cluster, browser, markup):
    name = markup.replace("/", "")
    for split in ["train", "val"]:
        shutil.move(cluster.folder / "data" / split / "a", cluster.folder / "data" / split / name)
    assert cluster.train(2, "--epochs 6 --batch-size 6 --train-accuracy --out run").finish() == 0
    work = "--model resnet20 --device cpu --threads 1"
    for ranks in [1, 2]:
        sweep = f"bench {work} --batch-size 4,16 --json {ranks}.json"
        assert cluster.launch(f"-np {ranks}", sweep).finish() == 0
    diagnose = f"diagnose {work} --batch-size 4 --rounds 3 --test-memory 1M --out diagnosis"
    assert cluster.launch("-np 2", diagnose).finish() in (0, 4, 5)
    wide = "--data synthetic --classes 40 --val-images 200 --steps 2 --out wide --model resnet20"
    assert (
        cluster.start(cluster.program, "train", *wide.split(), "--val-data=synthetic").finish() == 0
    )
    shutil.move(cluster.folder / "run", cluster.folder / name)
    open_report(cluster, browser, name, "wide", "1.json", "2.json", "diagnosis")

    assert [label for label in plots_of(browser) if ":" not in label] == [
        "Loss by epoch",
        "Top-1, % by epoch",
        "Balanced accuracy, % by epoch",
        "Learning rate by epoch",
        "Images a second by epoch",
        "Images a second by ranks",
        "Scaling efficiency, % by ranks",
        "Images a second by batch size",
        "Step time, ms by step",
    ]
    matrix = cells_of(browser, ".matrix")
    assert matrix[0][1:] == [row[0] for row in matrix[1:]] == [name, "b", "c"]
    assert [sum(map(int, row[1:])) for row in matrix[1:]] == [1, 1, 1]
    assert browser.find_element(By.TAG_NAME, "canvas").get_attribute("width") == "40"
    assert len(browser.find_elements(By.CSS_SELECTOR, ".picture .clipped")) == 2 * 40
    assert "Scaling efficiency" in text_of(browser)
    check_layout_and_safety(browser, "report")

    keys = browser.execute_script(
        "return [...document.querySelectorAll('.swatch')].map((swatch) =>"
        " [swatch.parentElement.textContent, swatch.style.color])"
    )
    first, second = ({ink for text, ink in keys if text.startswith(run)} for run in [name, "wide"])
    assert len(first) == len(second) == 1
    assert first != second


def write_table(cluster, name):
    """Lists the images with targets that their pixels do not tell, so mistakes remain."""
    with (cluster.folder / "table.csv").open("w", newline="") as file:
        table = csv.writer(file)
        table.writerow(["path", "kind", name, "other"])
        for number, image in enumerate(sorted(cluster.folder.glob("data/train/*/*.png"))):
            path = image.rename(image.with_name(f"{name}{number}.png")).relative_to(cluster.folder)
            table.writerow([path, [name, "plain"][number % 2], number % 2, int(number % 3 == 0)])


@pytest.mark.parametrize("task", ["classify", "multilabel", "regression"])
def test_the_report_draws_the_scores_of_each_task(task, cluster, browser):
    name = "<img src=x onerror=alert(1)>&amp;"
    write_table(cluster, name)
    columns = "kind" if task == "classify" else f"{name},other"
    data = ["--data", "table.csv", "--task", task, "--label-column", columns, "--device", "cpu"]
    short = "--image-size 12 --threads 1 --epochs 2 --batch-size 8 --folds 2 --out folds"
    for command in [
        ["train", *data, *short.split()],
        ["eval", *data, "--weights", "folds/fold-1", "--json", "e.json"],
    ]:
        job = cluster.start(cluster.program, *command)
        assert job.finish() == 0, job.err.read_text()
    result = json.loads((cluster.folder / "e.json").read_text())
    open_report(cluster, browser, "folds", "e.json")

    folds = cells_of(browser, "table")
    assert folds[0] == ["metric", "mean ± deviation", "fold 1", "fold 2"]
    assert all("±" in row[1] and "\N{EN DASH}" not in "".join(row) for row in folds[1:])
    heading, leading, *others = cells_of(browser, ".metrics")
    assert heading[1:] == ["folds/fold-1", "folds/fold-2", "e.json"]
    assert len(others) == len(result["metrics"])
    headline = result["headline_metric"]
    shown = [float(number) for number in re.findall(r"[\d.]+", leading[-1])]
    scale = 100 if "%" in leading[-1] else 1
    expected = [result["metrics"][headline], *result["intervals"][headline]]
    assert shown == pytest.approx([scale * value for value in expected], rel=1e-3)
    assert [row[0] for row in cells_of(browser, ".classes")[1:]] == [
        entry["label"] for entry in result["per_class"]
    ]

    plots = plots_of(browser)
    assert any(label.lower().startswith(leading[0].lower()) for label in plots)
    kinds = ["Predicted against true"] if task == "regression" else ["ROC", "Precision-recall"]
    assert all(f"{kind}: {name}" in plots for kind in kinds)
    widths = browser.execute_script(
        "return [...document.querySelectorAll('.card:last-child .mistake img')]"
        ".map((picture) => picture.naturalWidth)"
    )
    assert len(widths) == len(result["mistakes"]) > 0
    assert all(widths)
    assert result["mistakes"][0]["path"] in text_of(browser)
    check_layout_and_safety(browser, task)

    link = browser.find_element(By.CSS_SELECTOR, ".save")
    saved = browser.execute_script("arguments[0].onclick(); return arguments[0].href", link)
    svg = ElementTree.fromstring(urllib.parse.unquote(saved.removeprefix("data:image/svg+xml,")))
    assert "e.json" in svg.itertext()


def test_the_report_draws_results_from_before_the_metrics(cluster, browser):
    classes = [{"label": "a", "images": 4, "top1": 0.75}, {"label": "b", "images": 0, "top1": None}]
    old = {"schema_version": 1, "command": "eval", "val_top1": 0.75, "val_top5": 1, "val_images": 4}
    old |= {"per_class": classes, "confusion_matrix": [[3, 1], [0, 0]]}
    (cluster.folder / "old.json").write_text(json.dumps(old))
    run = pathlib.Path(__file__).parents[2] / "released/0.1.0/sgd-mixup"
    open_report(cluster, browser, "old.json", run)
    assert cells_of(browser, ".metrics")[1] == ["top-1", "75.00%"]
    assert cells_of(browser, ".classes")[1:] == [
        ["a", "4", "75.00%", "b"],
        ["b", "0", "\N{EN DASH}", ""],
    ]
    assert "Top-1, % by epoch" in plots_of(browser)
    check_layout_and_safety(browser, "old")
