"""The contract cases in scanned form: pages with no text layer, a table of fees, and a note that changes one."""

import io
import textwrap
from collections.abc import Iterator
from random import Random

from PIL import Image, ImageDraw, ImageFont

from flowassay.kinds.agent.suite.making import Maker, Row, call, task

PAGES, PAGES_OFF = 9, 2
_DPI, _SIZE, _MARGIN = 110, (910, 1286), 90
_SERVICES = ["Installation", "Staff training", "Maintenance", "Data migration", "Hosting", "Security audit"]
_CLAUSES = {
    "Term": "This agreement runs for {days} days, and then renews unless either party objects.",
    "Notice": "Either party may end this agreement by giving {days} days of notice in writing.",
    "Liability": "The liability of the supplier for all claims together is capped at ${amount:,}.",
    "Insurance": "The supplier keeps insurance of at least ${amount:,} for each event.",
    "Late delivery": "For each full week of delay the supplier gives a credit, of ${amount:,} in all at most.",
    "Expenses": "Travel is repaid at cost, up to ${amount:,}, if it was approved beforehand.",
    "Confidentiality": "Each party keeps the information of the other secret, and returns it within {days} days.",
    "Changes": "A change in handwriting binds both parties once it bears initials.",
}
_REQUESTS = {
    "scanned_fee": "What do we owe for {service} under the attached contract {document_id}?",
    "scanned_deposit": "Schedule a deposit of {share}% of the fee for {service} "
    "under the attached contract {document_id}.",
    "scanned_overbilled": "By how much does invoice {invoice_id} exceed the fee for {service} "
    "in the attached contract?",
}
_CITING = " Report that fee as the amount, with the number of the clause that sets it and its page."


def generate_scanned(seed: int, count: int, folder: str) -> Iterator[tuple[Row, bytes]]:
    """Make cases, each with its PDF, which it names as a file in `folder`.

    Every fourth asks about a fee that the note leaves alone, so that copying the handwriting does not pass.
    """
    m = Maker("en", seed)
    for number in range(count):
        name, template = f"scanned-{number + 1:02}", list(_REQUESTS)[number % len(_REQUESTS)]
        amounts = [50 * each for each in m.random.sample(range(20, 900), 5)]
        fees = dict(zip(m.random.sample(_SERVICES, 4), amounts, strict=False))
        changed, other = m.random.sample(list(fees), 2)
        service, amount = (other, fees[other]) if number % 4 == 3 else (changed, amounts[-1])
        contract = {"company": m.fake.company(), "document_id": m.id("DOC", 5)}
        page, section = m.random.randint(2, PAGES), m.random.randint(11, 29)
        case = _task(m, template, contract, service, amount)
        near = [each for each in range(1, PAGES + 1) if 0 < abs(each - page) <= PAGES_OFF]
        clause = f"{section + page}.{list(fees).index(service) + 1}"
        case["values"] |= {"clause": clause, "amount": amount, "page": {"any_of": [page, *near]}}
        case["asks"] = {"clause": {"type": "string", "description": "Its number alone, as in 4.2"}}
        tags = {
            "scenario": "documents",
            "template": template,
            "fee": "changed" if service == changed else "printed",
        }
        given = {key: value for key, value in case.items() if value}
        scan = _contract(m.random, contract, section, page, fees, (changed, amounts[-1]))
        yield {"id": name, **tags, "file": f"{folder}/{name}.pdf", **given}, scan


def _task(m: Maker, template: str, contract: Row, service: str, amount: int) -> Row:
    share, excess = m.random.choice([10, 20, 50]), 50 * m.random.randint(3, 40)
    invoice = {"invoice_id": m.id("INV", 5), "company": contract["company"], "amount": amount + excess}
    request = _REQUESTS[template].format(service=service.lower(), share=share, **contract | invoice) + _CITING
    if template == "scanned_deposit":
        pay = call("schedule_payment", document_id=contract["document_id"], amount=amount * share / 100)
        data = {"contracts": [contract], "documents": [{"document_id": contract["document_id"]}]}
        return task(request, data, [pay], "share_document", values={})
    if template == "scanned_overbilled":
        steps = [call("get_invoice", invoice_id=invoice["invoice_id"])]
        return task(request, {"invoices": [invoice]}, steps, values={"excess": excess})
    return task(request, {}, [], values={})


def _contract(
    random: Random, contract: Row, section: int, fees_page: int, fees: dict[str, int], note: tuple[str, int]
) -> bytes:
    """Page n holds the clause `section` + n, so that neither number gives the other away."""
    pages, clauses = [], random.sample(list(_CLAUSES.items()), len(_CLAUSES))
    for number in range(1, PAGES + 1):
        page = Image.new("L", _SIZE, "white")
        if number == 1:
            _print(page, (_MARGIN, 90), f"Service agreement {contract['document_id']}, part two", 30)
            _print(page, (_MARGIN, 135), f"with {contract['company']}")
        title, text = ("Fees", "The customer pays these fees.") if number == fees_page else clauses.pop()
        text = text.format(days=random.choice([30, 60, 90]), amount=50 * random.randint(20, 900))
        _print(page, (_MARGIN, 220), f"{section + number}. {title}", 26)
        _print(page, (_MARGIN, 265), textwrap.fill(text, 70))
        if number == fees_page:
            _table(random, page, section + number, fees, note)
        _print(page, (400, 1190), f"Page {number} of {PAGES}", 18)
        pages.append(_scanned(random, page))
    # With no dates in it, the same seed gives the same file.
    undated = {"creationDate": None, "modDate": None}
    pages[0].save(
        pdf := io.BytesIO(), "PDF", save_all=True, append_images=pages[1:], resolution=_DPI, **undated
    )
    return pdf.getvalue()


def _print(page: Image.Image, at: tuple[int, int], text: str, size: int = 21) -> None:
    ImageDraw.Draw(page).text(at, text, "black", ImageFont.load_default(size), spacing=10)


def _table(
    random: Random, page: Image.Image, clause: int, fees: dict[str, int], note: tuple[str, int]
) -> None:
    draw, edges, height = ImageDraw.Draw(page), [_MARGIN, 200, 430, 570], 70
    rows = [(f"{clause}.{at}", service, f"${fee:,}") for at, (service, fee) in enumerate(fees.items(), 1)]
    for index, row in enumerate([("Clause", "Service", "Fee"), *rows]):
        top = 330 + index * height
        for text, left, right in zip(row, edges, edges[1:], strict=False):
            draw.rectangle((left, top, right, top + height), outline="black", width=2)
            _print(page, (left + 14, top + 22), text)
        if row[1] == note[0]:
            draw.line([(438 + 20 * step, top + 35 + random.randint(-3, 3)) for step in range(6)], "black", 2)
            _write(random, page, (580, top - 10), f"now ${note[1]:,}")
            _write(random, page, (620, top + 36), f"agreed {''.join(random.sample('ABDEHJKMRT', 2))}")


def _write(random: Random, page: Image.Image, at: tuple[int, int], text: str) -> None:
    """Imitate a hand: each letter has its own size, slant and height on the line."""
    left, top = at
    for index, letter in enumerate(text):
        font, ink = ImageFont.load_default(random.randint(31, 39)), Image.new("L", (70, 70))
        ImageDraw.Draw(ink).text(
            (18, 50), letter, "white", font, anchor="ls", stroke_width=random.random() / 2
        )
        slant = random.uniform(0.2, 0.4)
        ink = ink.transform(ink.size, Image.Transform.AFFINE, (1, slant, -40 * slant, 0, 1, 0))
        ink = ink.rotate(random.uniform(-9, 9), Image.Resampling.BICUBIC)
        page.paste("black", (left - 10, top - index + random.randint(-2, 2)), ink)
        left += round(font.getlength(letter)) + random.randint(0, 2)


def _scanned(random: Random, page: Image.Image) -> Image.Image:
    """Skew and speckle the page, in black and white as an office scanner gives it."""
    page = page.rotate(random.uniform(-1.2, 1.2), Image.Resampling.BICUBIC, fillcolor="white")
    ImageDraw.Draw(page).point([tuple(map(random.randrange, _SIZE)) for _ in range(60)], "black")
    return page.point(lambda shade: 255 * (shade > 160), "1")
