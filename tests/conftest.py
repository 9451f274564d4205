import os
import shutil
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

# Keep the tests' kernels out of the user's cache. Subprocesses inherit the variable.
os.environ.setdefault("CHAINRULE_CACHE_DIR", str(Path(__file__).parents[1] / "build" / "cache"))
os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"  # an example in the docs uses MLflow

CHROMIUM_ARGUMENTS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@pytest.fixture(scope="session")
def shared():
    """Return the directory that holds data/, the public data sets, or skip the test."""
    directory = Path(os.environ.get("CHAINRULE_SHARED", Path(__file__).parents[2] / "shared"))
    if not (directory / "data").is_dir():
        pytest.skip("needs the public data sets")
    return directory


@pytest.fixture(params=["native", "array"])
def engine(request):
    return request.param


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    chromium = shutil.which("chromium")
    if not chromium:
        pytest.skip("needs chromium on the PATH")
    with playwright.sync_playwright() as driver:
        chromium_browser = driver.chromium.launch(executable_path=chromium, args=CHROMIUM_ARGUMENTS)
        yield chromium_browser
        chromium_browser.close()


@pytest.fixture
def visit(browser, tmp_path):
    """Return a function that opens HTML offline. A script error or a request fails the test."""
    context = browser.new_context(offline=True)
    errors = []
    path = tmp_path / "page.html"

    def open_page(document, width=1440, height=900):
        path.write_text(document, "utf-8")
        page = context.new_page()
        page.set_viewport_size({"width": width, "height": height})
        page.on("pageerror", errors.append)
        page.on("console", lambda message: message.type == "error" and errors.append(message))
        page.on("request", lambda request: request.url != path.as_uri() and errors.append(request))
        page.goto(path.as_uri())
        return page

    yield open_page
    context.close()
    assert errors == []
