"""The page templates in web/. Every value is escaped unless it is Markup."""

from pathlib import Path
from typing import Any

from flowassay import __version__

WEB = Path(__file__).with_name("web")


def browser_script() -> str:
    """Join the files of the trial browser's script."""
    return "\n".join(path.read_text(encoding="utf-8") for path in sorted(WEB.glob("browser/*.js")))


def render(template: str, **values: Any) -> str:
    """Fill in a template."""
    import jinja2

    environment = jinja2.Environment(loader=jinja2.FileSystemLoader(WEB), autoescape=True)
    return environment.get_template(template).render(version=__version__, **values)
