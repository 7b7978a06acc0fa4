"""Filling the templates."""

from collections.abc import Iterator

from flowassay.kinds.agent.suite import documents, office, service
from flowassay.kinds.agent.suite.making import Maker, Row, Template

SCENARIOS: dict[str, list[Template]] = {
    "customer service": service.TEMPLATES,
    "documents": documents.DOCUMENTS,
    "data extraction": documents.EXTRACTION,
    "process automation": office.AUTOMATION,
    "creative help": office.CREATIVE,
    "code": office.CODE,
}


def generate(seed: int = 0, each: int = 50) -> Iterator[Row]:
    """Make `each` cases for every scenario, with every third round of templates in Chinese. Twins share a cluster."""
    makers = {language: Maker(language, seed) for language in ("en", "zh")}
    for scenario, templates in SCENARIOS.items():
        made, turn = 0, 0
        while made < each:
            template = templates[turn % len(templates)]
            language = "zh" if turn // len(templates) % 3 == 1 else "en"
            makers[language].fake.unique.clear()
            filled, turn = template(makers[language]), turn + 1
            cases = filled if isinstance(filled, list) else [filled]
            if made + len(cases) > each:
                continue
            names = [f"{scenario.split()[-1]}-{made + number:02}" for number in range(1, len(cases) + 1)]
            for name, case in zip(names, cases, strict=True):
                family = "memory" if "turns" in case else "policy" if "policy" in case else "task"
                tags = {"scenario": scenario, "language": language, "family": family}
                given = {key: value for key, value in case.items() if value}
                yield {"id": name, "cluster": names[0], **tags, "template": template.__name__, **given}
            made += len(cases)
