"""Opens report pages in Debian's Chromium, from files only."""

import os
from pathlib import Path

import pytest
from selenium import webdriver
from selenium.webdriver.common.by import By
from selenium.webdriver.common.keys import Keys

CHROMIUM = Path("/usr/bin/chromium")
DRIVER = Path("/usr/bin/chromedriver")


class Page:
    def __init__(self, browser) -> None:
        self.browser = browser

    def all(self, selector: str) -> list:
        return self.browser.find_elements(By.CSS_SELECTOR, selector)

    def one(self, selector: str):
        (element,) = self.all(selector)
        return element

    def texts(self, selector: str) -> list[str]:
        script = "return [...document.querySelectorAll(arguments[0])].map(element => element.textContent)"
        return self.browser.execute_script(script, selector)

    def click(self, selector: str, text: str) -> None:
        """Clicks the first such element that has the text."""
        self.all(selector)[[text in found for found in self.texts(selector)].index(True)].click()

    def press(self, *keys: str) -> None:
        webdriver.ActionChains(self.browser).send_keys(*keys).perform()

    def find(self, query: str) -> None:
        """Selects the best match, with the keyboard alone."""
        self.press("/", query, Keys.ENTER)

    def show(self, tab: str) -> None:
        self.one(f"#tab-{tab}").click()

    def section(self, heading: str) -> str:
        """What the side panel says under the heading."""
        sections = dict(zip(self.texts("#panel h3"), self.texts("#panel section"), strict=True))
        return sections[heading].removeprefix(heading)


@pytest.fixture(scope="session")
def browser():
    if not (CHROMIUM.exists() and DRIVER.exists()):
        pytest.skip("needs Debian's packages chromium and chromium-driver")
    options = webdriver.ChromeOptions()
    options.binary_location = str(CHROMIUM)
    # The sandbox does not start for root, or in most containers. No host name is ever looked up.
    for flag in ("headless", "no-sandbox", "disable-gpu", "disable-dev-shm-usage", "window-size=1400,1000"):
        options.add_argument(f"--{flag}")
    options.add_argument("--host-resolver-rules=MAP * ~NOTFOUND")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    # With the driver's path given, Selenium Manager is not run. These would keep it from the network.
    os.environ.update(SE_OFFLINE="true", SE_AVOID_STATS="true")
    with webdriver.Chrome(options, webdriver.ChromeService(str(DRIVER))) as chrome:
        yield chrome


@pytest.fixture
def open_page(graphmill, browser):
    """Opens the page of a graph's text or of a file. An error or a breach of its policy fails the test."""

    def open_it(model: str, *flags: str) -> Page:
        if "\n" in model:
            (graphmill.folder / "model.gmir").write_text(f"gmir 1\n{model}")
            model = "model.gmir"
        graphmill.text("explain", model, "-o", "report.html", *flags)
        browser.get((graphmill.folder / "report.html").as_uri())
        return Page(browser)

    yield open_it
    assert browser.get_log("browser") == []
