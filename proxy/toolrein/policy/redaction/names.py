"""Decides whether the name of a field, variable, header or flag suggests that its value is a secret."""

import re
from functools import lru_cache

CHINESE_NAMES = "密码|密碼|口令|密钥|密鑰|秘钥|私钥|私鑰|令牌|凭据|验证码|授权码|助记词"
# Every sensitive name holds one of these, which lets a scan skip all other names.
HINTS = f"pass|pwd|secret|token|key|auth|cred|cookie|cv[vc]|otp|mnemonic|phrase|code|sess|sig|{CHINESE_NAMES}"

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[^\x00-\x7f]+")
_SUFFIXES = frozenset(
    {"value", "hash", "confirm", "confirmation", "plain", "plaintext", "b", "base", "hex", "pem", "raw"}
    | {"str", "string", "header", "prod", "production", "dev", "test", "staging", "old", "new", "again"}
)
_ENDING = re.compile(
    r"(?:pass(?:word|wd|phrase|code)|secret|credential|authorization|mnemonic|(?:seed|recovery)phrase"
    r"|(?:api|access|secret|private|signing|encryption|master|license|subscription|account|auth|app|admin)key"
    r"|(?:access|refresh|auth|api|bearer|session)token|(?:security|verification|recovery|otp|mfa|auth)code"
    rf"|clientkeydata|sessid|xamzsignature|{CHINESE_NAMES})s?$"
)
_LAST_WORDS = frozenset({"pwd", "cvv", "cvc", "otp", "totp", "creds"})
_WHOLE_NAMES = frozenset({"auth", "basicauth", "cookie", "cookies", "setcookie", "cookieheader", "pass"})
_PASS_PREFIXES = frozenset(
    {"db", "user", "admin", "root", "smtp", "mail", "email", "ftp", "ssh", "mysql", "pg", "redis", "proxy"}
    | {"auth", "login", "wifi", "key", "store", "database", "postgres", "default"}
)
# Tokens of pagination, of language models and of blockchains.
_HARMLESS_TOKEN_PREFIXES = frozenset(
    {"page", "next", "prev", "previous", "continuation", "pagination", "cursor", "sync", "resume"}
    | {"idempotency", "cancellation", "cancel", "max", "min", "num", "per", "first", "last", "start", "end"}
    | {"stop", "eos", "bos", "pad", "unk", "sep", "cls", "mask", "from", "to", "base", "quote", "input"}
    | {"output"}
)
# A flag about a secret, such as `has_password`, is not one.
_FLAG_PREFIXES = frozenset({"has", "is", "use", "no", "show", "require", "requires", "include", "ask"})
_LONGEST_NAME = 100


def is_sensitive(name: str) -> bool:
    return _is_sensitive(name[-_LONGEST_NAME:])


@lru_cache(maxsize=4096)
def _is_sensitive(name: str) -> bool:
    words = [word.lower() for word in _WORD.findall(name)]
    while len(words) > 1 and words[-1] in _SUFFIXES:
        words.pop()
    if not words or (len(words) > 1 and words[0] in _FLAG_PREFIXES) or name in ("PWD", "OLDPWD", "PASS"):
        return False
    before = words[-2] if len(words) > 1 else ""
    if words[-1] == "token":
        return before not in _HARMLESS_TOKEN_PREFIXES
    if words[-1] == "pass" and before:
        return before in _PASS_PREFIXES
    joined = "".join(words)
    return words[-1] in _LAST_WORDS or joined in _WHOLE_NAMES or _ENDING.search(joined) is not None


def kind_for(name: str) -> str:
    if re.search(r"(?i)pass|pwd|密码|密碼|口令", name):
        return "password"
    return "token" if re.search(r"(?i)token|令牌", name) else "secret"
