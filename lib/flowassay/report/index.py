"""The page that leads to every report in a folder, with a card for each study."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import filelock

from flowassay.analysis import history
from flowassay.analysis.chronology import Order, in_order
from flowassay.errors import InputError, quote, refuse_unknown
from flowassay.inputs.dates import has_year, without_dates
from flowassay.inputs.files import in_the_way
from flowassay.present.templates import render
from flowassay.present.timeline import Timeline
from flowassay.report import publishing
from flowassay.report.publishing import EXTRACT, PAGE, RECEIPT, Receipt, content_digest, read_receipt
from flowassay.storage.durable import write_atomically

_SEAL = re.compile(rb"<!-- flowassay index (\w+) -->")
# The index of flowassay 0.1 has no seal, and is known by its markup.
_UNSEALED_INDEX = re.compile(
    rb'<title>flowassay reports</title>\s*<style>.*</style>\s*</head>\s*<body>\s*<main class="alone flowassay">',
    re.S,
)
_SHOWS_THE_WAY_BACK = b"@media screen { a.all-reports { display: block !important; } }\n"


@dataclass(frozen=True)
class Card:
    """A study, as the `report` of its newest run has it. `others` are further reports of runs that it shows."""

    report: str
    receipt: Receipt
    order: Order | None = None
    others: Sequence[str] = ()

    @property
    def runs(self) -> Sequence[history.ReportedRun]:
        return self.order.runs if self.order else ()

    @property
    def title(self) -> str:
        """Imports that are named after their files may differ in a date, which is then no part of the title."""
        name = self.receipt.name or self.report
        return (len({run.study.name for run in self.runs}) > 1 and without_dates(name)) or name

    @property
    def newest(self) -> str:
        if not self.order:
            return ""
        return self.order.dates[-1] if has_year(self.order.dates[-1]) else self.runs[-1].extract.made

    def alike(self, cards: Sequence["Card"]) -> list[str]:
        """List the reports on other cards that may be of this study."""
        others = (card for card in cards if card is not self and card.runs and self.runs)
        return [card.report for card in others if history.may_be_one_study(card.runs[-1], self.runs[-1])]

    @property
    def names(self) -> list[str]:
        return [
            self.report,
            self.receipt.name,
            self.title,
            *(run.folder.name for run in self.runs),
            *self.others,
        ]

    @property
    def timeline(self) -> Timeline | None:
        return Timeline(self.order) if self.order and len(self.runs) > 1 else None

    def first_sentence(self, text: str) -> str:
        """Cut a text at its first full stop that is no part of a name."""
        names = [name for run in self.runs[-1:] for name in (*run.arms, run.metric.name)]
        names += [source.name for run in self.runs[-1:] for source in run.study.sources]
        dotted = "".join(f"{re.escape(name)}|" for name in names if ". " in f"{name} ")
        return found[0] if (found := re.match(rf"(?>{dotted}.)*?\.(?= )", text, re.S)) else text


def write_index(folder: Path, first: Sequence[str] = ()) -> Path:
    """Write a page that leads to every report in the folder, and let each of them lead back to it.

    The studies or reports that are named `first` come first, and then the others, newest trials first.
    """
    if read_receipt(folder).files:
        raise InputError(f"{folder}: this is one report. Name the folder that holds it.")
    # Of two reports of one run, the one that was built last speaks for it.
    paths = sorted(folder.glob(f"*/{RECEIPT}"), key=lambda path: (path.stat().st_mtime_ns, path))
    receipts = {
        path.parent.name: read_receipt(path.parent) for path in paths if path.with_name(PAGE).exists()
    }
    if not receipts:
        raise InputError(f"{folder}: there is no report in this folder.")
    if in_the_way(page := folder / PAGE) and not _is_our_index(page):
        raise InputError(
            f"{page}: flowassay did not write this page, or it has been edited, so it is left alone."
        )
    cards = _in_order(_cards(folder, receipts), first, folder)
    content = render("reports.html", cards=cards, titles=[card.title for card in cards]).encode()
    content += f"<!-- flowassay index {content_digest(content)} -->".encode()
    if not page.exists() or page.read_bytes() != content:
        write_atomically(page, content)
    if not in_the_way(folder / publishing.INDEX_STYLE):
        write_atomically(folder / publishing.INDEX_STYLE, _SHOWS_THE_WAY_BACK)
    for name, receipt in receipts.items():
        with filelock.FileLock(folder / name / publishing.LOCK):
            if receipt.digests and publishing.is_ours(folder / name, PAGE, receipt):
                publishing.lead_back(folder / name / PAGE)
    return page


def _cards(folder: Path, receipts: dict[str, Receipt]) -> list[Card]:
    """A report whose extract is missing, edited or of another release has a card to itself."""
    runs = {}
    for name, receipt in receipts.items():
        if publishing.is_ours(folder / name, EXTRACT, receipt):
            with suppress(ValueError):
                runs[name] = history.ReportedRun(name, (folder / name / EXTRACT).read_bytes())
    cards = [Card(name, receipt) for name, receipt in receipts.items() if name not in runs]
    for study in history.studies_among(runs.values()):
        order = in_order(history.distinct(study))
        shown = order.runs
        newest, others = shown[-1].folder.name, sorted(run.folder.name for run in study if run not in shown)
        cards.append(Card(newest, receipts[newest], order, others))
    return cards


def _in_order(cards: list[Card], first: Sequence[str], folder: Path) -> list[Card]:
    known = dict.fromkeys(name for card in cards for name in card.names)
    for name in first:
        refuse_unknown(name, known, f"{folder}: there is no report or study {quote(name)}.")
    cards = sorted(cards, key=lambda card: card.report)
    cards.sort(key=lambda card: card.newest, reverse=True)
    return sorted(cards, key=lambda card: [name not in card.names for name in first])


def _is_our_index(page: Path) -> bool:
    content = page.read_bytes() if page.is_file() and not page.is_symlink() else b""
    if seal := _SEAL.search(content):
        return seal[1].decode() == content_digest(content.replace(seal[0], b""))
    return bool(_UNSEALED_INDEX.search(content))
