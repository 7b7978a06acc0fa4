"""Images and PDFs: what a file really is, its text layer, and a picture of it."""

import hashlib
import io
import warnings
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from flowassay.errors import InputError
from flowassay.inputs.files import read_bytes
from flowassay.prices import PICTURE_TOKENS, token_range
from flowassay.records import FilePart

MOST_BYTES = 20_000_000
PDF = "application/pdf"
SUFFIXES = {
    PDF: ".pdf",
    "image/png": ".png",
    "image/jpeg": ".jpg",
    "image/gif": ".gif",
    "image/webp": ".webp",
}
_PREVIEW_SIZE = 900, 1200
_PAGE_HEADING_TOKENS = 30


class Extent(NamedTuple):
    """A PDF's pages, and the bounds of the tokens in its text layer, which are 0 for a scan.

    `without_text` has the numbers of the pages that have no text.
    """

    pages: int
    text_tokens: tuple[float, float]
    without_text: tuple[int, ...]


# Where the file of each digest was read. A study holds no path, so that it means the same on every machine.
sources: dict[str, Path] = {}
_extents: dict[str, Extent] = {}


def media_type_of(content: bytes) -> str:
    """Tell a file's type from its content, or raise ValueError with why no model could read it."""
    from PIL import Image, UnidentifiedImageError

    try:
        with _image(content) as image:
            image.draft(None, (64, 64))
            image.load()
            # A phone's JPEG may hold further pictures, which gives it another name.
            return "image/jpeg" if image.format == "MPO" else Image.MIME[image.format]
    except UnidentifiedImageError:
        if b"%PDF-" not in content[:1024]:
            raise ValueError("this is no PDF, PNG, JPEG, GIF or WebP file. Save it as one of those") from None
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        raise ValueError(f"the image cannot be read: {str(error).rstrip('.')}") from None
    with _pdf(content):
        return PDF


@contextmanager
def _image(content: bytes) -> Iterator[Any]:
    from PIL import Image

    with (
        warnings.catch_warnings(action="ignore"),
        Image.open(io.BytesIO(content), formats=["PNG", "JPEG", "GIF", "WEBP"]) as image,
    ):
        yield image


@contextmanager
def _pdf(content: bytes) -> Iterator[Any]:
    import pypdfium2

    try:
        with closing(pypdfium2.PdfDocument(content)) as document:
            yield document
    except pypdfium2.PdfiumError as error:
        is_locked = "password" in str(error).casefold()
        raise ValueError("the PDF needs a password" if is_locked else "the PDF is damaged") from None


def page_texts(content: bytes) -> list[str]:
    """Read the text layer of each page of a PDF."""
    with _pdf(content) as document:
        texts = [page.get_textpage().get_text_bounded() for page in document]
    # PDFium marks a hyphen at the end of a line with a control character.
    return [text.replace("\r\n", "\n").replace("\x02", "-").strip() for text in texts]


def extent_of(digest: str) -> Extent | None:
    """Measure the PDF that has this digest, or give None if it is no longer at its source."""
    if digest not in _extents and digest in sources:
        with suppress(InputError, ValueError):
            content = read_bytes(sources[digest])
            if hashlib.sha256(content).hexdigest() == digest:
                texts = page_texts(content)
                empty = tuple(number for number, text in enumerate(texts, 1) if not text)
                _extents[digest] = Extent(len(texts), token_range("".join(texts)), empty)
    return _extents.get(digest)


def file_tokens(file: FilePart, pdf_as_text: bool = False) -> tuple[float, float]:
    """Bound the tokens of a file. Of a PDF, a provider bills a picture of each page, and may bill its text too."""
    if not (extent := extent_of(file.digest) if file.media_type == PDF else None):
        return PICTURE_TOKENS
    pages, (fewest, most) = extent.pages, extent.text_tokens
    if pdf_as_text:
        return fewest, most + pages * _PAGE_HEADING_TOKENS
    return pages * PICTURE_TOKENS[0], pages * PICTURE_TOKENS[1] + most


def preview(content: bytes, most_pages: int) -> tuple[bytes, int]:
    """Draw an image, or a PDF's first pages one below the other, as WebP. Also give the file's number of pages."""
    from PIL import Image, ImageOps

    if media_type_of(content) == PDF:
        with _pdf(content) as document:
            document.init_forms()  # Or what is filled in on a form is not drawn.
            total = len(document)
            pages = [_drawn(document[number]) for number in range(min(total, most_pages))]
    else:
        with _image(content) as image:
            image.thumbnail(_PREVIEW_SIZE)
            total, pages = 1, [ImageOps.exif_transpose(image).convert("RGBA")]
    gap, top = 8, 0
    size = max(page.width for page in pages), sum(page.height + gap for page in pages) - gap
    strip = Image.new("RGB", size, "lightgrey")
    for page in pages:
        strip.paste(Image.alpha_composite(Image.new("RGBA", page.size, "white"), page), (0, top))
        top += page.height + gap
    strip.save(written := io.BytesIO(), "WEBP", quality=60, method=1)
    return written.getvalue(), total


def _drawn(page: Any) -> Any:
    scale = min(room / side for room, side in zip(_PREVIEW_SIZE, page.get_size(), strict=True))
    return page.render(scale=scale).to_pil().convert("RGBA")
