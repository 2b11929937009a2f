from pathlib import Path

import click

from toolrein.cli.options import OUTPUT_FILE, flag, rules_option
from toolrein.core.text import visible
from toolrein.rules.diagnostics import RulesError
from toolrein.rules.loader import load_rules, locate_rules
from toolrein.workbench.cases import CaseResult, default_cases, junit_xml, load_cases, run_case


@click.command("test", epilog="Example: toolrein test --rules rules/ --junit report.xml")
@click.argument("files", nargs=-1, type=click.Path(exists=True, path_type=Path))
@rules_option
@flag("junit", type=OUTPUT_FILE, help="Also write the results to this file, as JUnit XML.")
def command(files: tuple[Path, ...], rules_path: Path | None, junit: Path | None) -> None:
    """Run the cases in FILES, or in tests/ in the rules' folder. Exits 1 if one fails, or there are none."""
    by_file, errors = _run(locate_rules(rules_path), files)
    runs = [ran for each in by_file.values() for ran in each]
    failed = [ran for ran in runs if ran.problems]
    for case, problems, _ in failed:
        for line in (f"{case.at()}: failed: {case.name}", *(f"  {problem}" for problem in problems)):
            click.echo(visible(line))
    for error in errors:
        click.echo(visible(error))
    click.echo("No case was run." if errors else f"{len(runs) - len(failed)} passed, {len(failed)} failed.")
    if junit:
        try:
            junit.parent.mkdir(parents=True, exist_ok=True)
            junit.write_bytes(junit_xml(by_file, errors))
        except OSError as error:
            raise click.ClickException(f"Cannot write {junit}: {error.strerror}.") from None
    if failed or errors:
        raise click.exceptions.Exit(1)


def _run(rules_path: Path, files: tuple[Path, ...]) -> tuple[dict[str, list[CaseResult]], list[str]]:
    try:
        ruleset = load_rules(rules_path)
    except RulesError as error:
        return {}, [str(diagnostic) for diagnostic in error.diagnostics]
    paths = files or (default_cases(rules_path),)
    cases, errors = load_cases([path for path in paths if path.exists()], ruleset.rules)
    if errors:
        return {}, [str(diagnostic) for diagnostic in errors]
    if not cases:
        return {}, [f"There are no cases in {', '.join(map(str, paths))}. Add a *.yaml file with `cases:`."]
    return {file: [run_case(ruleset, case) for case in found] for file, found in cases.items()}, []
