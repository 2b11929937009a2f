"""The tools, tasks and agents in recorded traffic, with a guess at each tool's risk.

Names that a rule file cannot hold are left out.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from toolrein.core.conversation import Tool
from toolrein.core.risk import Risk
from toolrein.policy.redaction import SECRETS, Redactor
from toolrein.relevance.words import spaced
from toolrein.workbench.recorded import is_whole
from toolrein.workbench.sources.traffic import RecordedCall, Recording

_SURROGATE = re.compile("[\ud800-\udfff]")
_MCP = "mcp."


class RiskGuess(NamedTuple):
    risk: Risk
    why: str  # quotes nothing from the client, so it is safe in a YAML comment


_VERBS = {
    (Risk.HIGH, "destroys"): "delete remove drop destroy purge truncate wipe erase kill terminate revoke rm"
    " uninstall reset shutdown reboot 删除 清空 销毁 移除 终止",
    (Risk.HIGH, "runs code"): "exec execute execution run eval shell bash powershell terminal sudo ssh"
    " deploy install computer interpreter 执行 运行 部署 安装",
    (Risk.HIGH, "moves money"): "pay transfer refund charge purchase buy sell withdraw"
    " 转账 支付 付款 退款 购买",
    (Risk.HIGH, "reaches other people"): "send publish post reply forward share invite push grant"
    " 发送 发布 转发 授权",
    (Risk.MEDIUM, "changes data"): "write create update edit set add insert modify move rename save upload"
    " patch put append replace merge commit cancel close book schedule assign draft"
    " 写入 创建 更新 修改 添加 保存 上传 取消",
    (Risk.LOW, "only reads"): "get list read search find fetch lookup look view show describe count check"
    " retrieve browse calculate convert translate grep glob 查询 获取 读取 搜索 查看 列出 查找 计算",
}
_VERB_RISKS = {verb: guess for guess, verbs in _VERBS.items() for verb in verbs.split()}
# After a verb that reads, these are nouns: get_post, list_transfer_limits.
_ALSO_NOUNS = frozenset(
    str.split(
        "run execution post reply transfer refund charge purchase share invite grant terminal computer shell deploy"
        " commit schedule book draft patch merge update set"
    )
)
_CONJUNCTIONS = frozenset({"and", "or", "then", "并", "或", "和"})
_WORD = re.compile(
    "|".join([r"[a-z]+", *(word for word in (*_VERB_RISKS, *_CONJUNCTIONS) if not word.isascii())])
)
_SENTENCE_END = re.compile(r"\.\s|[\n。;；]")
_OPENING_WORDS = 5  # as in "Use this tool to delete"


def guess_risk(
    name: str, definitions: Sequence[Tool] = (), annotations: Mapping[str, Any] | None = None
) -> RiskGuess:
    """A tool's risk, from its name, descriptions and MCP annotations. They may mislead, so the highest wins."""
    guesses = list(_guesses(_WORD.findall(spaced(name).casefold()), "name"))
    for tool in definitions:
        words = _WORD.findall(_SENTENCE_END.split(tool.description.strip())[0].casefold())
        acting = [
            word for at, word in enumerate(words) if at < _OPENING_WORDS or words[at - 1] in _CONJUNCTIONS
        ]
        joined = [word for at, word in enumerate(words) if at and words[at - 1] in _CONJUNCTIONS]
        first = next((word for word in acting if _verb(word)), "")
        # Later words are mostly objects, so only the first verb counts, and those joined to it.
        for word in (first, *(word for word in joined if _verb(word) not in _ALSO_NOUNS)):
            guesses += _guesses([word], "description")
        if tool.declared_risk:
            guesses.append(RiskGuess(tool.declared_risk, "its definition has this risk_level"))
    hints = annotations or {}
    if hints.get("readOnlyHint") is True:
        guesses.append(RiskGuess(Risk.LOW, "its server marks it read-only"))
    elif hints.get("destructiveHint") is True:
        guesses.append(RiskGuess(Risk.HIGH, "its server marks it destructive"))
    elif hints.get("readOnlyHint") is False:
        guesses.append(RiskGuess(Risk.MEDIUM, "its server says that it is not read-only"))
    unknown = RiskGuess(Risk.MEDIUM, "nothing shows what it does")
    return max(guesses, key=lambda guess: guess.risk, default=unknown)


def _verb(word: str) -> str | None:
    forms = (word, word.removesuffix("s"), word.removesuffix("es"))
    return next((form for form in forms if form in _VERB_RISKS), None)


def _guesses(words: list[str], place: str) -> Iterator[RiskGuess]:
    reads = False
    for word in words:
        reads = reads and word not in _CONJUNCTIONS
        if (verb := _verb(word)) and not (reads and verb in _ALSO_NOUNS):
            risk, does = _VERB_RISKS[verb]
            reads = reads or risk is Risk.LOW
            yield RiskGuess(risk, f'"{verb}" in its {place} suggests that it {does}')


@dataclass
class ObservedTool:
    """A tool's definitions and calls. Names that differ only in letter case are one tool, as in rules."""

    name: str
    definitions: list[Tool] = field(default_factory=list)
    calls: list[RecordedCall] = field(default_factory=list)
    guesses: list[RiskGuess] = field(default_factory=list)
    is_open_server: bool = False  # a provider's MCP server, whose tools the requests did not list

    @property
    def guess(self) -> RiskGuess:
        return max(self.guesses, key=lambda guess: guess.risk)


class Inventory:
    def __init__(self, traffic: Recording, redactor: Redactor) -> None:
        self._traffic = traffic
        self._redactor = redactor
        self.left_out: Counter[str] = traffic.left_out.copy()
        self.tools = self._collect_tools()
        self._task_names = self._collect_task_names()

    def tools_by_task(self) -> dict[str, set[str]]:
        by_task: dict[str, set[str]] = {name: set() for name in sorted(self._task_names.values())}
        for observed in self.tools:
            for call in observed.calls:
                if task := self._task_of(call.agent, call.task):
                    by_task[task].add(observed.name)
        return by_task

    def tasks_by_agent(self) -> dict[str, list[str]]:
        """Each agent's tasks. The first will be its default, so those that requests did not name come first."""
        traffic = self._traffic
        tasks: dict[str, list[str]] = {}
        for agent, task in sorted(
            traffic.callers, key=lambda who: (who[0], bool(who[1]), who not in traffic.implicit_task, who[1])
        ):
            if self._can_write(agent) and (name := self._task_of(agent, task)):
                tasks[agent] = list(dict.fromkeys([*tasks.get(agent, ()), name]))
        return tasks

    def _task_of(self, agent: str, task: str | None) -> str | None:
        """The task's name in the draft. Requests that had no task go in one named after their agent."""
        return self._task_names.get((task or agent).casefold())

    def _collect_task_names(self) -> dict[str, str]:
        names: dict[str, str] = {}
        for name in sorted({task or agent for agent, task in self._traffic.callers}):
            if self._can_write(name) and name == name.strip():
                names.setdefault(name.casefold(), name)
            else:
                self.left_out["tasks whose names hold a secret or cannot be written, which are refused"] += 1
        return names

    def _collect_tools(self) -> list[ObservedTool]:
        traffic = self._traffic
        definitions, calls = defaultdict(list), defaultdict(list)
        for tool in traffic.definitions.values():
            definitions[tool.name].append(tool)
        offered = set(definitions).union(*traffic.offers)
        servers = [name for name in offered if name.startswith(_MCP)]
        used_servers = set()
        for call in traffic.calls:
            # A provider's MCP server must be allowed for any of its tools to be.
            own = [name for name in servers if call.hosted and f"{call.tool}.".startswith(f"{name}.")]
            used_servers.update(own)
            for name in {call.tool, *own}:
                calls[name].append(call)
        tools: dict[str, ObservedTool] = {}
        for name in sorted(offered.union(calls)):
            if not calls[name] and name.startswith(tuple(f"{server}." for server in used_servers)):
                continue  # unlisted, it stays hidden; a ban could hide its whole server
            if not self._can_write(name):
                self.left_out["tools whose names hold a secret or are not whole, which stay denied"] += 1
                continue
            observed = tools.setdefault(name.casefold(), ObservedTool(name))
            if name in used_servers and name.rpartition(".")[0] not in servers:
                listed = (other for other in servers if not other.endswith("*"))
                observed.is_open_server = not any(other.startswith(f"{name}.") for other in listed)
            observed.definitions += definitions[name]
            observed.calls += calls[name]
            observed.guesses.append(guess_risk(name, definitions[name], traffic.annotations.get(name)))
            # A definition may have set this risk, and then a lower ceiling would refuse the tool.
            recorded = max((call.recorded_risk or Risk.LOW for call in calls[name]), default=Risk.LOW)
            if recorded >= Risk.HIGH:
                observed.guesses.append(RiskGuess(recorded, "it had this risk when it was recorded"))
        return sorted(tools.values(), key=lambda observed: (not observed.calls, observed.name))

    def _can_write(self, name: str) -> bool:
        is_text = bool(name) and not _SURROGATE.search(name)
        return is_text and is_whole(name) and not self._redactor.find(name, SECRETS)
