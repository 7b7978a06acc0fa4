"""Reading in the trial browser: columns, drawings, places, the keyboard, a phone and paper."""

import json
import re

import pypdfium2
import pytest
from playwright.sync_api import expect

import flowassay
from browsing import launched, write_page
from flowassay.cli import main
from workflows import flow, node, rule

ARMS = [f"arm{number}" for number in range(10)]
TEAMS = [f"tell_team_{letter}" for letter in "abcdefghij"]
REQUEST = "\n".join(f"Line {number} of the request." for number in range(60))
TESTS = [
    {"name": "large order", "input": {"amount": 900}, "expect": []},
    {"name": "small order", "input": {"amount": 5}, "expect": []},
]
# A large order meets a node that fails, and a small one tells ten teams that should not be told.
WIDE = flow(
    [
        node("order_in", "webhook", path="/x", fields={"amount": "number"}),
        node("is_large", "condition", rules=[rule("{{order_in.amount}}", ">", 500)]),
        node("escalate", "message", to="#boss", text="{{order_in.missing}}"),
        node("thank", "message", to="#shop", text="thanks"),
        *(node(name, "message", to=f"#{name}", text="hello") for name in TEAMS),
    ],
    "order_in is_large:true escalate thank",
    *(f"is_large:false {name}" for name in TEAMS),
)


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    folder = tmp_path_factory.mktemp("views")
    cases = [{"id": f"c{n}", "input": f"{REQUEST} {n}", "tests": TESTS} for n in range(60)]
    (folder / "cases.jsonl").write_text("\n".join(map(json.dumps, cases)))
    (folder / "study.yaml").write_text("name: views\nkind: workflow\ncases: cases.jsonl\n")
    rows = [
        {"case": f"c{n}", "arm": arm, "repeat": repeat, "output": f"{arm} says {repeat} on c{n}."}
        for n in range(60)
        for arm in ARMS
        for repeat in (1, 2)
    ]
    rows[1]["output"] = json.dumps(WIDE)
    (folder / "rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
    options = ["--format", "table", "--study", folder / "study.yaml", "--run", folder / "run"]
    assert main(["import", *map(str, [folder / "rows.jsonl", *options])]) == 0
    heads = "".join(f"<th>column{number}</th>" for number in range(25))
    html = f'<details><summary>More</summary><div class="table"><table><tr>{heads}</tr></table></div>'
    return write_page(flowassay.load(folder / "run"), folder / "out", f"{html}<pre>{REQUEST}</pre></details>")


@pytest.fixture(scope="module")
def chromium():
    with launched() as chromium:
        yield chromium


@pytest.fixture
def visit(chromium, address):
    context, faults = chromium.new_context(), []

    def visit(place, width=1300):
        tab = context.new_page()
        tab.on("pageerror", lambda error: faults.append(error))
        tab.set_viewport_size({"width": width, "height": 800})
        tab.goto(place if place.startswith("file:") else address + place)
        tab.wait_for_selector("[data-shows]" if "#trials" in place else "main")
        return tab

    yield visit
    context.close()
    assert faults == []


def widths(tab, selector):
    return [each.bounding_box()["width"] for each in tab.locator(selector).all()]


def test_one_arm_or_a_pair_fills_the_width(visit):
    tab = visit("#trials?arm=arm3")
    expect(tab.locator("th.arm")).to_have_text(["arm3"])
    tab.get_by_role("link", name="c1", exact=True).click()
    expect(tab.locator("article > h3")).to_have_text(["arm3"])
    assert widths(tab, "article")[0] > 1200
    tab.get_by_label("Beside").select_option("arm1")
    expect(tab.locator("article > h3")).to_have_text(["arm3", "arm1"])
    assert min(widths(tab, "article")) > 590
    tab.get_by_role("button", name="Next case").click()
    expect(tab.locator("article pre:visible")).to_have_text(["arm3 says 1 on c2.", "arm1 says 1 on c2."])
    tab.locator("select[name=left]").select_option("")
    expect(tab.locator("article")).to_have_count(10)
    assert tab.evaluate("document.documentElement.scrollWidth <= innerWidth")


@pytest.mark.parametrize(
    ("place", "said"),
    [
        ("case=c99", "no case “c99”"),
        ("arm=other", "no arm “other”"),
        ("case=c1&left=arm1&right=other", "no arm “other”"),
        ("case=c1&arm=arm1&repeat=7", "no repeat “7”"),
        ("among=0123", "another version of this report"),
    ],
)
def test_an_address_that_names_what_is_not_there_says_so(visit, place, said):
    tab = visit(f"#trials?{place}")
    expect(tab.get_by_role("alert")).to_contain_text(said)
    expect(tab.locator(".mark, article pre")).to_have_count(0)


def test_back_reload_and_a_shared_address_keep_the_place(visit):
    tab = visit("#trials?arm=arm2")
    link = tab.get_by_role("link", name="c40", exact=True)
    link.scroll_into_view_if_needed()
    expect(tab).to_have_url(re.compile("row=c"))
    place, shared = tab.evaluate("scrollY"), tab.url
    expect(visit(shared).get_by_role("link", name="c40", exact=True)).to_be_in_viewport()
    link.click()
    tab.get_by_role("button", name="Repeat 2").click()
    tab.get_by_text("All scores").click()
    answer = "arm2 says 2 on c40."
    expect(visit(tab.url).locator("article pre").last).to_have_text(answer)
    tab.get_by_role("button", name="Next case").click()
    expect(tab.locator("#trials h2")).to_have_text("c41")
    for step in (tab.go_back, tab.reload):
        step()
        expect(tab.locator("article pre").last).to_have_text(answer)
        expect(tab.locator("article pre").first).to_be_visible()
    tab.go_back()
    expect(link).to_be_focused()
    assert tab.evaluate("scrollY") == place > 1000

    tab = visit("#trials?arm=arm2&case=c55")
    tab.get_by_role("button", name="List of cases").click()
    expect(tab.get_by_role("link", name="c55", exact=True)).to_be_in_viewport()


def test_a_drawing_shows_the_way_of_each_failing_test(visit):
    tab = visit("#trials?case=c0&arm=arm0&repeat=2")
    expect(tab.locator(".way").first).to_contain_text('“large order” failed: "escalate" fails')
    expect(tab.locator(".node.ran > title")).to_contain_text(["order_in", "is_large", "escalate"])
    expect(tab.locator(".node.ran")).to_have_count(3)
    expect(tab.locator(".edge.taken")).to_have_count(2)
    expect(tab.locator(".node.stopped")).to_contain_text(re.compile("escalate.*stopped here", re.S))
    tab.get_by_label("small order").check()
    tab.reload()
    expect(tab.locator(".node.ran")).to_have_count(12)
    expect(tab.locator(".edge.taken")).to_have_count(11)
    expect(tab.locator(".node.stopped")).to_have_count(0)


SMALLEST_LABEL = """(selector) => Math.min(...[...document.querySelectorAll(`${selector} text`)]
  .map((text) => parseFloat(getComputedStyle(text).fontSize) * text.getScreenCTM().a))"""


@pytest.mark.parametrize("width", [1300, 390])
def test_a_wide_drawing_scrolls_and_does_not_shrink(visit, width):
    tab = visit("#trials?case=c0&repeat=2", width)
    assert tab.evaluate(SMALLEST_LABEL, "figure") >= 11
    assert tab.evaluate("document.documentElement.scrollWidth <= innerWidth")
    tab.locator(".frame").scroll_into_view_if_needed()
    expect(tab.locator(".node.stopped rect").first).to_be_in_viewport(ratio=0.99)
    tab.get_by_role("button", name="Enlarge").click()
    assert widths(tab, "dialog") == [width] and tab.evaluate(SMALLEST_LABEL, "dialog") > 13
    before = tab.locator("dialog .frame").evaluate("(frame) => frame.scrollLeft")
    svg = tab.locator("dialog .node.stopped").bounding_box()
    tab.mouse.move(svg["x"] + 100, svg["y"] + 20)
    tab.mouse.down()
    tab.mouse.move(svg["x"], svg["y"] + 20, steps=4)
    assert tab.locator("dialog .frame").evaluate("(frame) => frame.scrollLeft") > before + 50


def test_it_works_by_keyboard(visit):
    tab = visit("#trials?arm=arm0")

    def press(*keys):
        for key in keys:
            tab.keyboard.press(key)

    def tab_to(target):
        for _ in range(20):
            press("Tab")
            if target.evaluate("(each) => each === document.activeElement"):
                assert target.evaluate("(each) => getComputedStyle(each).outlineStyle") == "solid"
                return
        raise AssertionError(f"Tab never reaches {target}")

    tab_to(tab.get_by_role("link", name="c1", exact=True))
    press("ArrowUp", "ArrowRight", "ArrowRight", "Enter")
    expect(tab.locator("[aria-pressed=true]")).to_contain_text("Repeat 2")
    expect(tab.locator("#trials h2")).to_be_focused()
    tab_to(tab.get_by_label("large order"))
    press("ArrowDown")
    expect(tab.locator(".node.ran")).to_have_count(12)
    tab_to(enlarge := tab.get_by_role("button", name="Enlarge"))
    press("Enter", "+", "+")
    expect(tab.locator("dialog output")).to_have_text("200%")
    press("Escape")
    expect(enlarge).to_be_focused()
    tab.go_back()
    expect(tab.get_by_role("link", name=re.compile("arm0, repeat 2")).first).to_be_focused()
    tab.locator("select[name=arm]").focus()
    press("ArrowDown")
    expect(tab.locator("th.arm")).to_have_text(["arm1"])
    expect(tab.locator("select[name=arm]")).to_be_focused()


SPLIT_WORDS = """() => {
  const split = [], texts = document.createTreeWalker(document.getElementById("trials"), NodeFilter.SHOW_TEXT);
  while (texts.nextNode()) for (const word of texts.currentNode.data.matchAll(/[A-Za-z0-9]+/g)) {
    const range = new Range();
    range.setStart(texts.currentNode, word.index);
    range.setEnd(texts.currentNode, word.index + word[0].length);
    if (new Set([...range.getClientRects()].map((each) => each.top)).size > 1) split.push(word[0]);
  }
  return split;
}"""


@pytest.mark.parametrize("place", ["#trials", "#trials?arm=arm0&beside=arm1", "#trials?case=c0&repeat=2"])
def test_on_a_phone_nothing_sticks_out_and_no_word_is_split(visit, place):
    tab = visit(place, 390)
    expect(tab.locator("#trials h2")).to_be_in_viewport()
    assert tab.evaluate("document.documentElement.scrollWidth <= innerWidth")
    assert tab.evaluate(SPLIT_WORDS) == []


def printed(tab):
    """The text that lies within the printed pages."""
    pages = pypdfium2.PdfDocument(tab.pdf(format="A4", margin=dict.fromkeys(["left", "right"], "1cm")))
    return " ".join(" ".join(page.get_textpage().get_text_bounded() for page in pages).split())


def test_printing_loses_nothing(visit):
    tab = visit("")
    text = printed(tab)
    assert "Line 59 of the request." in text and "column24" in text
    expect(tab.locator("main details[open]")).to_have_count(0)
    assert "arm9" in printed(visit("#trials"))
    text = printed(visit("#trials?case=c0&repeat=2"))
    assert "Line 59 of the request." in text and "rubric score" in text
    assert all(f"{arm} says 2 on c0." in text for arm in ARMS[1:])
    drawing = text[
        text.index("Part 1 of 4") : text.index("System prompt" if "System prompt" in text else '"nodes"')
    ]
    assert all(name in drawing for name in TEAMS)
