"""Judging, holding and committing calls, with no HTTP and no dialects.

A door, such as the gateway or the workbench, uses all of it through `enforcer.Enforcer`. `policy` says what
the rules make of a call; this package adds what only the store knows, and writes the records.
"""
