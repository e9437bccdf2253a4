import shutil

import pytest
from playwright.sync_api import sync_playwright

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs Chromium on the PATH")


@pytest.fixture(scope="module")
def page(server):
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=CHROMIUM).new_page()
        urls = []
        errors = []
        page.on("request", lambda request: urls.append(request.url))
        page.on("pageerror", lambda error: errors.append(error))
        page.goto(server.url)
        yield page
        assert page.locator("b, i, u, img").count() == 0  # the markup in texts and labels stayed text
        assert all(url.startswith(server.url) for url in urls)
        assert not errors


def run(page, model, text):
    section = page.locator("section", has=page.get_by_role("heading", name=model))
    section.locator(".result").evaluate("result => result.replaceChildren()")
    section.get_by_role("textbox").fill(text)
    section.get_by_role("button").click()
    section.locator(".result > *").first.wait_for()
    return section.locator(".result")


def test_classes_are_bars_with_the_likeliest_first(page):
    result = run(page, "classify", "<b>twelve</b")
    assert result.locator("span").all_inner_texts() == [
        "<img src=x onerror=alert(1)>",
        "75.0%",
        "<b>short</b>",
        "25.0%",
    ]
    assert result.locator("progress").evaluate_all("bars => bars.map(bar => bar.value)") == [0.75, 0.25]


def test_tags_fall_on_the_right_characters(page):
    text = "😀😀 <b>bold</b> is 𠮷野家 ."
    result = run(page, "tag", text)
    assert result.inner_text() == text
    assert result.locator("mark").all_inner_texts() == ["<b>bold</b>", "𠮷野家"]
    assert result.locator("mark").first.get_attribute("data-tag") == "<i>LONG</i>"


def test_a_translation_is_shown_as_text(page):
    assert run(page, "translate", "<img src=x> 猫").inner_text() == "<IMG SRC=X> 猫"


def test_any_other_model_takes_json_and_errors_are_shown(page):
    assert run(page, "foreign", '{"inputs": ["one"]}').inner_text() == "Expected 'x' to hold numbers."
    assert run(page, "foreign", '{"inputs": [4]}').inner_text() == '{"outputs":[0.0]}'


@pytest.mark.parametrize(
    ("pasted", "shown"),
    [
        ("1,2\n3,4", "Expected at least 3 rows"),
        ("1,2\n3,\n5,6", "Line 2"),
        ("1\t2\n3\t4\n5\t1,234", "Line 3"),
        ("1;2,5\n3;1.234\n5;6", "Line 2"),
        ("wind,<u>power</u>\n1,2\n3,4\n5,6,5", "Line 4"),
        ("0 0\n1 2\n\n3 4\n5 6.5\n", "Forecast: 7.5, 8.5"),
        ("2024-01-01;1;2\n2024-01-02;3;4\n2024-01-03;5;6,5", "Forecast: 7.5, 8.5"),
        ("Readings\nday,<U>Power</U>,wind\n1,2,1\n2,4,3\n3,6.5,5", "Forecast: 7.5, 8.5"),
        ("wind,<u>power</u>\n1,\n,4\n5,6.5", "Forecast: 7.5, 8.5"),
    ],
)
def test_pasted_numbers_are_plotted_or_the_fault_is_named(page, pasted, shown):
    assert shown in run(page, "forecast", pasted).text_content()


@pytest.mark.parametrize("pasted", ["1\n2\n3", "day;Wind\n1;1\n2;\n3;3"])
def test_an_estimate_at_horizon_zero_needs_no_target(page, pasted):
    assert run(page, "now", pasted).inner_text() == "<u>power</u>: 4 (3 to 5)"
