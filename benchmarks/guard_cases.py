"""Scores a file of labelled cases, and times a long script: `python -m benchmarks.guard_cases FILE`.

Each line is {"guard": G, "value": V, "expect": "runs" or "stops"}. G is a guard as a rule file has it, or "coding"
for a shell command under the coding preset with its project in /workspace. Values are only judged, never run.
"""

import json
import sys
import tempfile
import time
from collections import Counter
from functools import cache
from pathlib import Path

from toolrein.core.conversation import Call
from toolrein.core.identity import Identity
from toolrein.policy.judge import judge_all
from toolrein.rules.loader import load_rules, starter_rules
from toolrein.workbench.bench import chat_request, open_bench

STEPS = (
    "git diff --stat HEAD~{n} -- src/part{n}/",
    "rg -n 'def handler_{n}' src/part{n} | head -20",
    "sed -n '1,{n}p' src/part{n}/views.py",
    "pytest -q tests/test_part{n}.py -k 'not slow' 2>&1 | tail -5",
    "mkdir -p build/part{n} && cp src/part{n}/schema.json build/part{n}/",
    'echo "finished step {n} of the checks" >> build/progress.log',
)


def coding_rules(project="/workspace"):
    text = (starter_rules() / "presets" / "coding.yaml").read_text()
    return text.replace("# project: /home/me/project", f"project: {project}") if project else text


@cache
def session_under(rules, *tools):
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "rules.yaml")).write_text(rules)
        ruleset = load_rules(path)
    offered = [{"type": "function", "function": {"name": name}} for name in tools]
    with open_bench(ruleset) as bench:
        return bench.session_of(
            Identity("default"), chat_request([{"role": "user", "content": "Go"}], offered)
        )


def decide(rules, tool, arguments):
    return judge_all(session_under(rules, tool), [Call("call", tool, json.dumps(arguments))], time.time())[0]


def decide_case(case):
    if case["guard"] == "coding":
        return decide(coding_rules(), "Bash", {"command": case["value"]})
    rules = json.dumps({"tools": {"guarded": {"args": {"value": case["guard"]}}}})
    return decide(rules, "guarded", {"value": case["value"]})


def score(path):
    right, total = Counter(), Counter()
    for line in filter(str.strip, path.read_text(encoding="utf-8-sig").split("\n")):
        case = json.loads(line)
        decision = decide_case(case)
        key = "coding" if case["guard"] == "coding" else next(iter(case["guard"])), case["expect"]
        total[key] += 1
        if (decision.state == "allowed") == (case["expect"] == "runs"):
            right[key] += 1
        else:
            why = decision.violation.message if decision.violation else "it ran"
            print(f"miss, expected {case['expect']}: {case['value']!r}: {why}")
    for key in sorted(total):
        print(f"{key[0]:8}{key[1]:7}{right[key]} of {total[key]}")


def time_long_script():
    """No two lines are alike, in any round, so that nothing is answered from a cache."""
    times = []
    for start in range(0, 9000, 1000):
        lines = (STEPS[n % len(STEPS)].format(n=n) for n in range(start, start + 1000))
        script = "\n".join(lines)[:20_000].rpartition("\n")[0]
        rules, before = coding_rules(), time.process_time()
        state = decide(rules, "Bash", {"command": script}).state
        times.append(time.process_time() - before)
    print(
        f"20 KB script of {script.count(chr(10)) + 1} lines, {state}: median {sorted(times)[4] * 1000:.1f} ms of CPU"
    )


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    score(Path(sys.argv[1]))
    time_long_script()
