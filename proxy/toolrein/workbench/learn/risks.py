"""Guesses a tool's risk from its name and description. Those may mislead, so the highest guess wins."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from toolrein.core.conversation import Tool
from toolrein.core.risk import Risk
from toolrein.relevance.words import spaced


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
    return max(
        guesses, key=lambda guess: guess.risk, default=RiskGuess(Risk.MEDIUM, "nothing shows what it does")
    )


def _verb(word: str) -> str | None:
    return next(
        (form for form in (word, word.removesuffix("s"), word.removesuffix("es")) if form in _VERB_RISKS),
        None,
    )


def _guesses(words: list[str], place: str) -> Iterator[RiskGuess]:
    reads = False
    for word in words:
        reads = reads and word not in _CONJUNCTIONS
        if (verb := _verb(word)) and not (reads and verb in _ALSO_NOUNS):
            risk, does = _VERB_RISKS[verb]
            reads = reads or risk is Risk.LOW
            yield RiskGuess(risk, f'"{verb}" in its {place} suggests that it {does}')
