"""Small images and PDFs, made as they are needed."""

import io

from matplotlib import rc_context
from matplotlib.backends.backend_pdf import PdfPages
from matplotlib.figure import Figure
from PIL import Image


def picture(format="PNG", colour="red", size=(40, 30)):
    """With the format PDF it is a scan: a page with no text layer."""
    Image.new("RGB", size, colour).save(written := io.BytesIO(), format)
    return written.getvalue()


def document(*pages):
    with rc_context({"pdf.use14corefonts": True}), PdfPages(written := io.BytesIO()) as pdf:
        for text in pages:
            figure = Figure()
            figure.text(0.1, 0.5, text, weight="medium")
            pdf.savefig(figure)
    return written.getvalue()
