"""Stand-ins for the GPU makers' libraries, and a headless Chromium."""

import json
import os
import pathlib
import re
import shutil
import subprocess
import urllib.request

import pytest
from selenium import webdriver

HERE = pathlib.Path(__file__).parent
MARKUP = "<img src=x onerror=alert(1)>\x1b[31m\"'</script>"


class Sensors:
    def __init__(self, folder):
        self.folder = folder

    def build(self, source, library, define):
        """Builds a stand-in once, and returns its folder for LD_LIBRARY_PATH."""
        folder = self.folder / define
        if not folder.exists():
            folder.mkdir()
            # These folders may hold a system's headers too, so the compiler's own come first.
            headers = [f"-idirafter{each}" for each in os.environ["RESIDUA_HEADERS"].split(":")]
            warnings = ["-Wall", "-Wextra", "-Werror", "-Wno-deprecated-declarations"]
            command = [os.environ["CXX"], "-xc", "-shared", "-fPIC", *warnings, *headers]
            file = HERE / "stand_ins" / source
            subprocess.run([*command, f"-D{define}", file, "-o", folder / library], check=True)
        return str(folder)

    def nvidia(self, driver=580):
        return self.build("nvml.c", "libnvidia-ml.so.1", f"DRIVER={driver}")

    def intel(self, define="HAS_ZES_INIT"):
        return self.build("level_zero.c", "libze_loader.so.1", define)


@pytest.fixture(scope="session")
def sensors(tmp_path_factory):
    return Sensors(tmp_path_factory.mktemp("stand-ins"))


@pytest.fixture
def markup():
    return MARKUP


@pytest.fixture
def gpu_user():
    """Starts a process whose name is markup."""
    name = MARKUP.replace("/", "")
    process = subprocess.Popen([name, "600"], executable=shutil.which("sleep"))
    yield process
    process.kill()
    process.wait()


class Site:
    def __init__(self, job):
        found = job.until(lambda: re.search(r"page +http://.*:(\d+)/(\S*)", job.out.read_text()))
        self.port, self.query = int(found[1]), found[2]
        self.job = job

    def url(self, path="/"):
        return f"http://127.0.0.1:{self.port}{path}"

    def get(self, path, **headers):
        request = urllib.request.Request(self.url(path), headers=headers)
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open(request, timeout=60) as answer:
            return answer.read().decode()

    def status_when(self, condition):
        def check():
            status = json.loads(self.get("/api/status"))
            return condition(status) and status

        return self.job.until(check)


@pytest.fixture
def site_of():
    return Site


@pytest.fixture
def browser(tmp_path_factory):
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    for flag in [
        "--headless=new",
        "--no-sandbox",
        "--hide-scrollbars",
        "--disable-dev-shm-usage",
        "--disable-background-networking",
        "--disable-component-update",
        "--no-proxy-server",
        "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
        f"--user-data-dir={tmp_path_factory.mktemp('profile')}",
    ]:
        options.add_argument(flag)
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    driver = webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver")))
    yield driver
    driver.quit()
