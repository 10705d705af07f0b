"""A static page of figures and tables, which loads nothing from a network."""

from dataclasses import dataclass, field
from pathlib import Path

from jinja2 import Environment

from benchmark_ngm.analysis.tables import Table


@dataclass
class Section:
    title: str
    text: str = ""
    figure: str = ""  # The name of a PNG and a PDF beside the page.
    table: Table | None = None
    files: list[str] = field(default_factory=list)


def write_page(folder: Path, title: str, lead: str, sections: list[Section]) -> Path:
    source = Path(__file__).with_name("page.html").read_text(encoding="utf-8")
    template = Environment(autoescape=True).from_string(source)
    page = folder / "index.html"
    page.write_text(template.render(title=title, lead=lead, sections=sections), encoding="utf-8")
    return page
