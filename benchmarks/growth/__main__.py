import click

from benchmarks.growth.commands import commands
from benchmarks.growth.history import history
from benchmarks.growth.repairs import repairs


@click.group(commands=[commands, history, repairs])
def main() -> None:
    """Measure what grows with the log, the history or a call."""


if __name__ == "__main__":
    main()
