from toolrein.console.operations import Operation

OPERATIONS: list[Operation] = []
