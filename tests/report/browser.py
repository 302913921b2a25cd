"""Open a page in headless Chromium, and read it as a person would: from what is on the screen."""

import base64
import io
import re
import shutil
from contextlib import contextmanager

import numpy as np
import pytest
from PIL import Image

_TWO_FRAMES = "new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))"
_ROWS = "rows => rows.map(row => [...row.cells].map(cell => cell.textContent.trim()))"


@contextmanager
def chromium():
    sync_api = pytest.importorskip("playwright.sync_api")
    if not (program := shutil.which("chromium")):
        pytest.skip("chromium is not on the PATH")
    with (
        sync_api.sync_playwright() as playwright,
        # Imitating a graphics card is slower than drawing without one.
        playwright.chromium.launch(executable_path=program, args=["--disable-gpu"]) as browser,
    ):
        yield browser


@contextmanager
def opened(browser, path, **options):
    """The page. On leaving, it must have logged no fault and asked for nothing but itself."""
    defaults = {"viewport": {"width": 1100, "height": 640}, "reduced_motion": "reduce"}
    with browser.new_context(offline=True, **defaults | options) as context:
        page, faults, requests = context.new_page(), [], []
        page.on("console", lambda message: faults.append(message.text))
        page.on("pageerror", lambda error: faults.append(str(error)))
        page.on("request", lambda request: requests.append(request.url))
        page.goto(path.as_uri())
        page.locator("#map").evaluate("map => map.scrollIntoView()")
        yield page
        assert faults == []
        assert [url for url in requests if not url.startswith("data:")] == [path.as_uri()]


def settle(page):
    page.evaluate(_TWO_FRAMES)


def canvas(page, name):
    """The RGBA pixels of the map's "mosaic" or "marks"."""
    settle(page)
    png = base64.b64decode(page.locator(f"#{name}").evaluate("c => c.toDataURL()").split(",")[1])
    return np.array(Image.open(io.BytesIO(png)).convert("RGBA"))


def middle_of(page, mask):
    """The place in the window of the middle of these pixels of a canvas."""
    assert mask.any()
    box, (rows, columns) = page.locator("#frame").bounding_box(), np.nonzero(mask)
    ratio = mask.shape[1] / round(box["width"])
    return (np.array([columns.mean(), rows.mean()]) + 0.5) / ratio + (box["x"], box["y"])


def beacon(page):
    """Where the mosaic's one white spot is in the window."""
    pixels = canvas(page, "mosaic")
    return middle_of(page, (pixels[..., 0] > 200) & (pixels[..., 3] > 200))


def position(page):
    """The readout's numbers, by name."""
    settle(page)
    pairs = re.findall(r"(\w+) (-?[\d.]+)", page.inner_text("#position"))
    return {name: float(number) for name, number in pairs}


def metres_a_pixel(page):
    """As the scale bar tells it."""
    settle(page)
    number, unit = page.inner_text("#scale").split()
    width = page.locator("#scale div").bounding_box()["width"]
    return float(number) * {"m": 1, "km": 1000}[unit] / width


def table(page, name):
    """The shown rows, each as a dictionary by heading."""
    headings, *rows = page.locator(f"#{name}-table tr").evaluate_all(_ROWS)
    return [dict(zip(headings, row, strict=True)) for row in rows]
