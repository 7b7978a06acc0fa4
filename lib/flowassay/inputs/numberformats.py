"""What a workbook's cell shows of its number."""

import re
from decimal import ROUND_HALF_UP, Context, Decimal

# Quoted or escaped text, a colour or a currency in brackets, and padding.
_LITERAL = re.compile(r'"[^"]*"|\[[^\]]*\]|[\\_*].')
# Powers of ten, fractions, and a last comma, which counts in thousands, do not fit.
_PLAIN = re.compile(r"[^#0?.]*[#0?,]*[#0?](?:\.([#0?]*))?[^#0?,/]*")


def is_percent(number_format: str) -> bool:
    """Tell whether the format shows a hundred times the number. A percent sign in quotes is only text."""
    return "%" in _LITERAL.sub("", number_format)


def as_shown(number: float, number_format: str) -> Decimal | None:
    """Round a number to the digits that its format shows, so that 0.1904 as `0%` is 0.19. None if it sets none."""
    plain = _PLAIN.fullmatch(_LITERAL.sub("", number_format).partition(";")[0])
    if not plain:
        return None
    places = len(plain[1] or "") + 2 * is_percent(number_format)
    # A spreadsheet keeps 15 digits, and rounds a half away from zero.
    return Decimal(f"{number:.15g}").quantize(Decimal(10) ** -places, ROUND_HALF_UP, Context(prec=999))
