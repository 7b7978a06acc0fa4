"""Test results as JUnit XML."""

from xml.etree.ElementTree import Element, SubElement, indent, tostring

from flowassay.platforms.unit.running import Results
from flowassay.platforms.unit.verdicts import printable

# JUnit has no word for a test that neither passed nor failed, other than this one.
_TAGS = {"failed": "failure", "inconclusive": "skipped"}


def junit_xml(results: Results) -> bytes:
    def text(*lines: str) -> str:
        return "\n".join(printable(results.hider.text(line)) for line in lines)

    statuses = [each.status for each in results.verdicts]
    totals = {
        "name": text(str(results.workflow)),
        "tests": str(len(statuses)),
        "failures": str(statuses.count("failed")),
        "errors": "0",
        "time": f"{sum(each.seconds for each in results.verdicts):.3f}",
    }
    root = Element("testsuites", totals)
    suite = SubElement(root, "testsuite", totals, skipped=str(statuses.count("inconclusive")))
    for each in results.verdicts:
        names = {"name": printable(each.name), "classname": printable(results.workflow.stem)}
        case = SubElement(suite, "testcase", names, time=f"{each.seconds:.3f}")
        if each.status in _TAGS:
            opening = "Inconclusive: " if each.status == "inconclusive" else ""
            problem = SubElement(case, _TAGS[each.status], message=text(opening + each.reasons[0]))
            problem.text = text(*each.reasons, *each.notes, *each.observed)
        elif each.notes:
            SubElement(case, "system-out").text = text(*each.notes)
    SubElement(suite, "system-out").text = text(*results.summary().splitlines())
    indent(root)
    return tostring(root, "utf-8", xml_declaration=True) + b"\n"
