"""What guards and conditions cost: `python -m benchmarks.guards`.

For each case: its CPU time, the effort that this implies beside the one declared, and the longest time for
which another thread could not run meanwhile.
"""

import json
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

from toolrein.core.identity import Caller
from toolrein.core.risk import Risk
from toolrein.policy.guards import effort_of, guard_violations
from toolrein.policy.tools import ToolKey, resolve
from toolrein.rules.document import RuleFile
from toolrein.rules.loader import Sources, build_rules


def when(condition):
    return {"rules": [{"when": condition, "then": "deny"}]}


def guard(**settings):
    return {"args": {"v": settings}}


CASES = {
    "filter, 100 KB": (when("size(args.v.filter(x, x.qty > 0)) > 9"), [{"qty": 1}] * 10_000),
    "map, 1 MB": (when("size(args.v.map(x, x.qty)) > 9"), [{"qty": 1}] * 100_000),
    "all, small items": (when("args.v.all(x, x > 0)"), [1] * 10_000),
    "no loop": (when("size(args.v) > 9"), [1] * 10_000),
    "nested loops": (when("args.v.all(x, args.v.all(y, x == y))"), [1] * 5000),
    "in, within a loop": (when("args.v.all(x, x in args.v)"), list(range(5000))),
    "split, 1 MB": (when("args.v.split(',').exists(x, x == 'b')"), "aaaaaaaaa," * 100_000),
    "matches, 1 MB": (when(r"args.v.matches(r'(?i)\b\w+\.pem\b')"), "word café " * 100_000),
    "sql": (guard(sql="read_only"), "SELECT " + "a+1," * 4750 + "b FROM t"),
    "sql, values": (guard(sql={"allow": "insert"}), "INSERT INTO t VALUES " + "(1,'ab')," * 2000 + "(1,2)"),
    "commands": (guard(commands="ls"), "ls -l a;" * 2400),
    "domains": (guard(domains="a.example"), ",".join(["x@a.example"] * 330)),
    "under": (guard(under="/w"), "/w/" + "a/../" * 4000),
    "hosts": ({"args": {"v[]": {"hosts": "public"}}}, ["a.example"] * 1600),
}


def judge(entries, value):
    caller, start = Caller("default", "session", None, None, Risk.MEDIUM), time.thread_time()
    found = list(guard_violations(entries, "t", {"v": value}, caller, datetime.now(UTC), lambda _: True))
    return found[0].reason if found else "passes", time.thread_time() - start


def main():
    print(f"{'case':20}{'verdict':>8}{'CPU ms':>9}{'effort':>8}{'declared':>10}{'stall ms':>10}")
    for name, (entry, value) in CASES.items():
        rules = build_rules(Sources((RuleFile("rules.yaml", json.dumps({"tools": {"t": entry}})),), {}))
        entries = resolve(rules, ToolKey("t", "default", None)).entries
        judge(entries, value[:40])  # loads the parsers
        with ThreadPoolExecutor() as pool:
            stall, last = 0.0, time.process_time()
            job = pool.submit(judge, entries, value)
            while not (stall and job.done()):
                time.sleep(0.001)
                stall, last = max(stall, time.process_time() - last), time.process_time()
        verdict, seconds = job.result()
        effort = seconds / len(json.dumps(value, separators=(",", ":"), ensure_ascii=False)) / 20e-9
        print(
            f"{name:20}{verdict:>8}{seconds * 1e3:9.0f}{effort:8.0f}{effort_of(entries):10}{stall * 1e3:10.0f}"
        )


if __name__ == "__main__":
    main()
