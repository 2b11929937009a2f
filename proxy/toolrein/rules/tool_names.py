"""Rates a tool by the words of its name, for `defaults.risk_by_name` and for `learn`.

A name is read as an order: a verb and its object. So `create_refund` moves money, while in `list_refunds` and
`refund_policy` the same word is a noun. Chinese words are first put into English, so one grammar serves both.
"""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from itertools import groupby, takewhile
from typing import Annotated, Literal, NamedTuple

from toolrein.rules.values import RiskValue, word

Harm = Literal["destructive", "shell", "money", "mail"]
RiskByName = dict[Annotated[Harm, word("destructive", "shell", "money", "mail")], RiskValue]


def word_set(text: str) -> frozenset[str]:
    return frozenset(text.split())


class _Phrase(NamedTuple):
    """Verbs that do a harm to certain objects, in either order: `send_email`, `email.send`."""

    harm: Harm
    verbs: frozenset[str]
    objects: frozenset[str]
    is_exact: bool = False  # the object must stand alone: `start_process`, not `start_hiring_process`


_STORES = "table database db collection schema index column partition bucket keyspace"
_VERBS_AND_OBJECTS: tuple[tuple[Harm, str, str], ...] = (
    ("destructive", "drop truncate", f"{_STORES} user role view all"),
    ("destructive", "force", "push"),
    ("destructive", "hard factory", "reset"),
    ("destructive", "empty", "trash bucket"),
    ("destructive", "format", "disk drive partition"),
    (
        "shell",
        "run execute eval evaluate",
        "code command cmd script terminal shell bash python js javascript typescript ruby php lua"
        " applescript cell",
    ),
    ("shell", "execute eval evaluate", "browser page puppeteer playwright chrome devtools"),
    ("shell", "send start spawn", "terminal shell bash"),
    (
        "money",
        "make create process send issue initiate execute submit capture confirm approve schedule post",
        "payment payout refund transfer charge withdrawal purchase money fund",
    ),
    ("money", "send schedule", "transaction"),
    ("money", "send", "crypto coin eth btc usdc"),
    ("money", "transfer wire move deposit", "money fund"),
    ("money", "transfer", "wire bank balance payment crypto coin token eth btc usdc"),
    ("money", "charge", "card customer account payment"),
    ("money", "place", "order trade bid bet"),
    ("money", "execute", "order trade"),
    ("mail", "send resend forward reply", "mail email gmail outlook smtp sms mms"),
    ("mail", "send", "twilio sendgrid mailgun"),
)
_PHRASES = [
    *(_Phrase(harm, word_set(verbs), word_set(objects)) for harm, verbs, objects in _VERBS_AND_OBJECTS),
    _Phrase("destructive", word_set("clear flush reset"), word_set(f"{_STORES} all data"), is_exact=True),
    _Phrase("shell", word_set("run execute start spawn launch"), word_set("process program"), is_exact=True),
]
# These harm whatever their object is, and are never nouns.
DESTROYS = word_set("delete del remove rm rmdir rmtree destroy purge wipe erase terminate kill uninstall")
# These harm whatever their object is, unless another verb makes a noun of them.
PAYS = word_set("pay repay refund withdraw purchase buy sell")
SHELLS = word_set("shell bash zsh sh powershell pwsh exec repl sudo subprocess osascript")
# These harm when they are the whole name.
_ALONE: dict[str, Harm] = {
    **dict.fromkeys(["terminal", "cmd", "execute", "eval", "python", "ssh"], "shell"),
    **dict.fromkeys(["transfer", "charge", "payout"], "money"),
    **dict.fromkeys(["drop", "truncate"], "destructive"),
}
_ALSO_NOUNS = word_set(
    "transfer charge deposit wire place force hard factory post reply forward drop format process issue"
)
_RUNNERS = word_set("interpreter execution executor runner")
_RUNNABLE = word_set("code command script python js javascript")

_ONLY_READS = word_set(
    "get describe retrieve show calculate compute estimate explain predict analyze analyse is can has"
)
# The rest are nouns or servers' names too, as in `todo_list_delete`.
READS = _ONLY_READS | word_set(
    "list read search find fetch lookup look view count check query browse inspect preview validate verify"
    " convert translate grep glob"
)
CHANGES = word_set(
    "write create update edit set add insert modify move rename save upload patch put append replace merge"
    " commit cancel close book schedule assign draft checkout"
)
# What ends a name that is about an action, and does not take it: `refund_policy`, `run_code_review`.
_TOPICS = word_set(
    "status history policy info information detail log record output result summary report stat statistic"
    " rate fee limit quote price calculator eligibility permission marker method link template setting option"
    " review analysis scan doc help guide advice recommendation signal stub slip reminder receipt"
    " notification"
)
# Taking these away loses nothing that is hard to put back.
_TRIFLES = word_set(
    "background watermark noise duplicate whitespace punctuation stopword outlier formatting filter highlight"
    " breakpoint label tag reaction star favorite favourite bookmark cart watchlist wishlist"
)
# These leave open what is acted on, so the words before the verb tell: `gmail_send_message`.
_VAGUE = word_set("message draft raw text html new batch bulk all expression function tool action")
_NOT_MONEY = word_set("file data application consent invitation ownership")  # yet transferred or withdrawn
_NOT_DROPPED = word_set("off down in pin shipping ship zone file item")
CONJUNCTIONS = word_set("and or then")
_PREPOSITIONS = word_set("to from by for with in on of at via")

_CHINESE = {
    each: english
    for english, chinese in {
        "delete": "删除 刪除 删掉 清空 销毁 銷毀 抹除 擦除 删库 删表",
        "deleted": "已删除 已刪除 被删除",
        "remove": "移除 去除 清除",
        "terminate": "终止 終止 杀死",
        "uninstall": "卸载",
        "format": "格式化",
        "disk": "磁盘 硬盘",
        "force": "强制",
        "push": "推送",
        "run": "运行 運行",
        "execute": "执行 執行",
        "code": "代码 代碼",
        "command": "命令 指令",
        "script": "脚本 腳本",
        "terminal": "终端 終端",
        "shell": "命令行",
        "interpreter": "解释器",
        "pay": "支付 付款 缴费 繳費 还款 充值 转账 转帐 轉帳 轉賬 汇款 匯款 打款 扣款 下单 下單",
        "refund": "退款",
        "withdraw": "提现 提現 取款",
        "buy": "购买 購買 买入",
        "sell": "卖出",
        "send": "发送 發送 群发 寄送",
        "forward": "转发 轉發",
        "reply": "回复 回覆",
        "mail": "邮件 郵件 电邮",
        "sms": "短信 簡訊",
        "get": "查询 查詢 获取 獲取 读取 讀取 查看 列出 查找 计算 計算 统计 分析 预测",
        "search": "搜索 搜尋 检索",
        "check": "检查 验证",
        "list": "列表",
        "create": "创建 創建 新建 发起 申请",
        "update": "更新 修改 编辑 设置",
        "write": "写入 保存",
        "add": "添加",
        "upload": "上传",
        "cancel": "取消",
        "publish": "发布",
        "grant": "授权",
        "deploy": "部署",
        "install": "安装",
        "status": "状态 狀態 进度",
        "record": "记录 記錄 历史 日志",
        "policy": "政策 规则",
        "detail": "详情 明细 信息",
        "method": "方式",
        "fee": "手续费",
        "background": "背景 水印",
        "duplicate": "重复",
        "cart": "购物车",
        "and": "并 並 或 和 然后",
        "": "支付宝",  # Alipay, which only contains the word for paying
    }.items()
    for each in chinese.split()
}
_WORD = re.compile("|".join([r"[A-Z]+s?(?![a-z])|[A-Z]?[a-z]+", *sorted(_CHINESE, key=len, reverse=True)]))
_NAMESPACE = re.compile(r"__|[./:]")
_VERBS = READS.union(CHANGES, DESTROYS, *(phrase.verbs for phrase in _PHRASES))
_KNOWN = _VERBS.union(PAYS, SHELLS, _RUNNERS, _TOPICS, _TRIFLES, *(phrase.objects for phrase in _PHRASES))
_LONGEST_WORD = max(map(len, _KNOWN))
_JOINED_VERB = re.compile(
    r"(delete|remove|destroy|purge|terminate)(?!(?:[dsr]|e[dr]|e?rs|ing|able)$)(.+)|(?!un)(.+)(delete|destroy)"
    r"|(local|remote|git)(shell|bash)"
)


def harms_in(name: str) -> set[Harm]:
    """The kinds of harm that a tool's name says it can do."""
    namespace, words = split_name(name)
    context = words_in(namespace)
    found = {harm for clause in clauses_in(words) for harm in _harms(clause, context)}
    # Unknown Chinese words are skipped, so there one word need not be the whole name.
    if len(words) == 1 and words[0] in _ALONE and name[-1].isascii():
        found.add(_ALONE[words[0]])
    if not _NOT_MONEY.isdisjoint([*context[-1:], *words]) and not {"transfer", "withdraw"}.isdisjoint(words):
        found.discard("money")
    return found


def namespace_of(name: str) -> str:
    """What stands before a tool's own name, as `mcp__github` in `mcp__github__create_issue`."""
    return name[: max((found.start() for found in _NAMESPACE.finditer(name.rstrip("_./:"))), default=0)]


def split_name(name: str) -> tuple[str, list[str]]:
    """A name's namespace, which may give an object but no verb, and the words of the rest."""
    namespace = namespace_of(name)
    words = words_in(name[len(namespace) :])
    segments = _NAMESPACE.split(namespace)
    is_server = len(segments) == 2 and segments[0].casefold() == "mcp"
    if namespace and not is_server and _VERBS.isdisjoint(words):
        inner = words_in(segments[-1])
        if len(inner) == 1 and inner[0] in _VERBS - READS | PAYS:  # the dot only parts words: `delete.user`
            return namespace_of(namespace), inner + words
    return namespace, words


def words_in(text: str) -> list[str]:
    """The text's words, in English and lower case. Known ones are made singular and unjoined: `sendemails`."""
    plain = re.sub(r"(?i)(power|java|type|apple)(shell|script)", _as_one, unicodedata.normalize("NFKC", text))
    plain = re.sub("(?<![开分])发(?=邮件|短信)", "发送", plain)  # alone, it is part of too many other words
    found = (_CHINESE.get(each, each).lower() for each in _WORD.findall(plain))
    return [part for each in found if each for part in _parts(each)]


def clauses_in(words: Sequence[str]) -> list[list[str]]:
    return [list(run) for joins, run in groupby(words, CONJUNCTIONS.__contains__) if not joins]


def _as_one(found: re.Match[str]) -> str:
    return f" {found[0].lower()} "


def _known(text: str) -> str | None:
    if text.removesuffix("s") in PAYS | DESTROYS:
        return text  # the plural shows a noun
    forms = (text, text.removesuffix("s"), text.removesuffix("es"), text.removesuffix("ies") + "y")
    return next((form for form in forms if form in _KNOWN), None)


def _parts(text: str) -> list[str]:
    if known := _known(text):
        return [known]
    for at in range(3, min(len(text) - 1, _LONGEST_WORD)):
        if text[:at] in _KNOWN and (rest := _known(text[at:])):
            return [text[:at], rest]
    joined = _JOINED_VERB.fullmatch(text)
    return [_known(part) or part for part in joined.groups() if part] if joined else [text]


def _harms(clause: list[str], context: list[str]) -> Iterator[Harm]:
    core = [clause[0], *_before_details(clause[1:])]
    # The last noun says what the name is about, also where the verb comes last: `payment_links.create`.
    subject = ([*context, *core][-2:] if core[-1] in _VERBS - _TOPICS else core[-1:])[0]
    is_topic = subject in _TOPICS or clause[-1] == "agent"  # `transfer_to_payment_agent` only hands over
    # From a verb that reads onward, all is its object: `get_delete_marker`.
    reads = READS if is_topic else _ONLY_READS
    acting = list(takewhile(lambda each: each not in reads, clause))
    if _destroys(acting + clause[-1:] if clause[-1] in DESTROYS - {"kill"} else acting, clause):
        yield "destructive"
    for phrase in _PHRASES:
        for verb in phrase.verbs.intersection(acting):
            things = _objects(verb, clause, context, phrase.is_exact) & phrase.objects
            # What is mailed may be a report, and what is truncated a log.
            if things and (
                not is_topic or things & {subject, acting[-1]} or phrase.harm in ("mail", "destructive")
            ):
                yield phrase.harm
    if is_topic or not READS.isdisjoint(core):
        return
    if any(not _follows_verb(each, clause) for each in PAYS.intersection(core)):
        yield "money"
    if not SHELLS.isdisjoint(clause) or (core[-1] in _RUNNERS and not _RUNNABLE.isdisjoint(core)):
        yield "shell"


def _objects(verb: str, clause: list[str], context: list[str], is_exact: bool) -> set[str]:
    """The words that may be the verb's object, in the singular. Empty if the verb is a noun here."""
    at = clause.index(verb)
    before, after = [*context, *clause[:at]], clause[at + 1 :]
    if (verb in _ALSO_NOUNS and _follows_verb(verb, clause)) or (verb in ("schedule", "issue") and not after):
        return set()
    if is_exact:
        return set(after or before[-1:]) if len(after) < 2 else set()
    words = before + after if _VAGUE.issuperset(_before_details(after)) else after
    return {each.removesuffix("s") if each[:-1] in PAYS else each for each in words}


def _before_details(words: list[str]) -> list[str]:
    """After a preposition come details, not the object: `pay_by_check`, `send_email_with_template`."""
    return list(takewhile(lambda each: each not in _PREPOSITIONS, words))


def _destroys(acting: list[str], clause: list[str]) -> bool:
    verbs = DESTROYS.intersection(acting)
    if verbs == {"remove"}:
        thing = [each for each in _before_details(clause[clause.index("remove") + 1 :]) if each not in _VAGUE]
        return _TRIFLES.isdisjoint([*thing[-1:], *({"cart", "watchlist", "wishlist"} & set(clause))])
    return bool(verbs) or (clause[0] == "drop" and len(clause) > 1 and clause[1] not in _NOT_DROPPED)


def _follows_verb(each: str, clause: list[str]) -> bool:
    return not (READS | CHANGES).isdisjoint(clause[: clause.index(each)])
