"""Spend, calls and refusals, summed from the audit log by day, hour and minute.

Requests write only the log. `updating` adds its new records to the `totals` table later, and `queries` reads
that table, with the log for the ragged ends of a range.
"""
