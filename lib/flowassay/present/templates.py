"""The page templates in web/. Every value is escaped unless it is Markup."""

from pathlib import Path
from typing import Any

from flowassay import __version__

WEB = Path(__file__).with_name("web")


def render(template: str, **values: Any) -> str:
    """Fill in a template."""
    import jinja2

    environment = jinja2.Environment(loader=jinja2.FileSystemLoader(WEB), autoescape=True)
    return environment.get_template(template).render(version=__version__, **values)
