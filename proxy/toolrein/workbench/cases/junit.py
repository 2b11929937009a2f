"""Test results as JUnit XML, which CI systems display."""

from collections.abc import Mapping, Sequence
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from toolrein.core.text import visible
from toolrein.workbench.cases.running import CaseResult


def junit_xml(by_file: Mapping[str, Sequence[CaseResult]], errors: Sequence[str]) -> bytes:
    """`errors` are those of loading the files. Control characters are escaped, as XML cannot hold them."""
    root = Element("testsuites", _totals([ran for runs in by_file.values() for ran in runs], len(errors)))
    for file, runs in by_file.items():
        name = visible(file)
        suite = SubElement(root, "testsuite", _totals(runs, 0), name=name)
        for case, problems, seconds in runs:
            place = {"classname": name, "file": name, "line": (case.at() or "").rpartition(":")[2]}
            element = SubElement(suite, "testcase", place, name=visible(case.name), time=f"{seconds:.3f}")
            if lines := [visible(problem) for problem in problems]:
                SubElement(element, "failure", message=lines[0]).text = "\n".join(lines)
    if errors:
        suite = SubElement(root, "testsuite", _totals([], len(errors)), name="loading")
        for error in map(visible, errors):
            SubElement(SubElement(suite, "testcase", classname="loading", name=error), "error", message=error)
    indent(root)
    xml: bytes = tostring(root, encoding="utf-8", xml_declaration=True)
    return xml + b"\n"


def _totals(runs: Sequence[CaseResult], errors: int) -> dict[str, str]:
    return {
        "tests": str(len(runs) + errors),
        "failures": str(sum(bool(ran.problems) for ran in runs)),
        "errors": str(errors),
        "time": f"{sum(ran.seconds for ran in runs):.3f}",
    }
