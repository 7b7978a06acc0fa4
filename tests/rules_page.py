"""Writes docs/rules.md from the rules themselves: `make rules`."""

from pathlib import Path

from flowassay.kinds.table import KINDS

PAGE = Path(__file__).parents[1] / "docs/rules.md"
OPENING = """# Rules

<!-- Written by `make rules`, from the rules in lib/flowassay. Edit them there. -->

Every finding has one of these codes. An **error** means that the answer will fail or give a wrong result. Anything
doubtful is a **warning**, so many workflow rules can give either. [Platforms](platforms.md) says how each platform
decides between them. A catalogue can fix a rule's severity, as in `severity: {unused-result: error}`.

In every kind of study, `refused-input` means that [the arm has failed](decisions.md#missing-answers)."""


def page() -> str:
    sections = [OPENING]
    for name, kind in KINDS.items():
        sections.append(f"## {name.capitalize()} studies")
        for fault, meaning in kind.faults.items():
            rows = sorted(
                f"| `{code}` | {rule.about} |" for code, rule in kind.rules.items() if rule.fault == fault
            )
            sections += [f"### {fault[0].upper()}{fault[1:]}", f"{meaning[0].upper()}{meaning[1:]}."]
            sections.append("\n".join(["| Code | Meaning |", "|---|---|", *rows]))
    return "\n\n".join(sections) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
