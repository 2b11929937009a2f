"""A tool's likely risk, from its words. A tool's author writes them, so a mild sign never beats a grave one."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from toolrein.core.conversation import Tool
from toolrein.core.risk import Risk
from toolrein.relevance.words import spaced


class Rating(NamedTuple):
    risk: Risk
    why: str  # made of our own words only, so it is safe in a comment


_VERBS = {
    (Risk.HIGH, "destroys"): "delete remove drop destroy purge truncate wipe erase kill terminate revoke rm"
    " uninstall reset shutdown reboot 删除 清空 销毁 移除 终止",
    (
        Risk.HIGH,
        "runs code",
    ): "exec execute execution run eval shell bash powershell terminal sudo ssh deploy install"
    " computer interpreter 执行 运行 部署 安装",
    (
        Risk.HIGH,
        "moves money",
    ): "pay transfer refund charge purchase buy sell withdraw 转账 支付 付款 退款 购买",
    (Risk.HIGH, "reaches other people"): "send publish post reply forward share invite push grant"
    " 发送 发布 转发 授权",
    (Risk.MEDIUM, "changes data"): "write create update edit set add insert modify move rename save upload"
    " patch put append replace merge commit cancel close book schedule assign draft"
    " 写入 创建 更新 修改 添加 保存 上传 取消",
    (Risk.LOW, "only reads"): "get list read search find fetch lookup look view show describe count check"
    " retrieve browse calculate convert translate grep glob 查询 获取 读取 搜索 查看 列出 查找 计算",
}
_RATED = {verb: rating for rating, verbs in _VERBS.items() for verb in verbs.split()}
# After a verb that reads, these name a thing: get_post, list_transfer_limits.
_ALSO_NOUNS = frozenset(
    str.split(
        "run execution post reply transfer refund charge purchase share invite grant terminal computer shell deploy"
        " commit schedule book draft patch merge update set"
    )
)
_JOINERS = frozenset({"and", "or", "then", "并", "或", "和"})
_WORD = re.compile("|".join([r"[a-z]+", *(word for word in (*_RATED, *_JOINERS) if not word.isascii())]))
_SENTENCE_END = re.compile(r"\.\s|[\n。;；]")
_OPENING_WORDS = 5  # as in "Use this tool to delete"


def rate(name: str, definitions: Sequence[Tool] = (), annotations: Mapping[str, Any] | None = None) -> Rating:
    signs = list(_signs(_WORD.findall(spaced(name).casefold()), "name"))
    for tool in definitions:
        words = _WORD.findall(_SENTENCE_END.split(tool.description.strip())[0].casefold())
        acting = [word for at, word in enumerate(words) if at < _OPENING_WORDS or words[at - 1] in _JOINERS]
        joined = [word for at, word in enumerate(words) if at and words[at - 1] in _JOINERS]
        first = next((word for word in acting if _verb(word)), "")
        # Later words are mostly objects, so only the first verb counts, and those joined to it.
        for word in (first, *(word for word in joined if _verb(word) not in _ALSO_NOUNS)):
            signs += _signs([word], "description")
        if tool.declared_risk:
            signs.append(Rating(tool.declared_risk, "its definition has this risk_level"))
    hints = annotations or {}
    if hints.get("readOnlyHint") is True:
        signs.append(Rating(Risk.LOW, "its server marks it read-only"))
    elif hints.get("destructiveHint") is True:
        signs.append(Rating(Risk.HIGH, "its server marks it destructive"))
    elif hints.get("readOnlyHint") is False:
        signs.append(Rating(Risk.MEDIUM, "its server says that it is not read-only"))
    return max(signs, key=lambda sign: sign.risk, default=Rating(Risk.MEDIUM, "nothing shows what it does"))


def _verb(word: str) -> str | None:
    return next(
        (form for form in (word, word.removesuffix("s"), word.removesuffix("es")) if form in _RATED), None
    )


def _signs(words: list[str], place: str) -> Iterator[Rating]:
    reads = False
    for word in words:
        reads = reads and word not in _JOINERS
        if (verb := _verb(word)) and not (reads and verb in _ALSO_NOUNS):
            risk, does = _RATED[verb]
            reads = reads or risk is Risk.LOW
            yield Rating(risk, f'"{verb}" in its {place} suggests that it {does}')
