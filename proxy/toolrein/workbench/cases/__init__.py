"""Test cases for rules: read, played, and reported."""

from toolrein.workbench.cases.files import default_cases, load_cases
from toolrein.workbench.cases.junit import junit_xml
from toolrein.workbench.cases.running import CaseResult, run_case

__all__ = ["CaseResult", "default_cases", "junit_xml", "load_cases", "run_case"]
