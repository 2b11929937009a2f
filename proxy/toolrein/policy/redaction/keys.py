"""The formats of vendors' keys and tokens, as RE2 patterns that start at a word's edge.

Many of the prefixes are those that gitleaks lists. Lengths are lower bounds, since vendors lengthen their keys,
and are shared where they can be, since each further count makes the scan's automaton larger.
"""

import re

KEYS = {
    "toolrein_key": r"tr[ka]_[\w-]{43,}",
    "anthropic_key": r"sk-ant-[\w-]{20,}",
    "openrouter_key": r"sk-or-v1-\w{20,}",
    "openai_key": r"sk-[\w-]{20,}",
    "google_key": r"AIza[\w-]{30,}|GOCSPX-[\w-]{20,}|ya29\.[\w.-]{20,}[\w-]|1//0[\w-]{30,}",
    "aws_key": r"(?:AKIA|ASIA|ABIA|ACCA|A3T[A-Z0-9])[A-Z0-9]{16}\b|ABSK[A-Za-z0-9+/]{60,}=*",
    "alibaba_key": r"LTAI[A-Za-z0-9]{12,30}\b",
    "tencent_key": r"AKID[A-Za-z0-9]{28,40}\b",
    "azure_key": r"[\w~.]{3}\dQ~[\w~.-]{31,34}",
    "github_token": r"gh[pousr]_[A-Za-z0-9]{30,}|github_pat_\w{30,}",
    "gitlab_token": r"(?:gl(?:pat|rt|dt|ptt|cbt|ffct|ft|imt|agent|oas|soat)-|GR1348941)[\w-]{20,}(?:\.\w{2}\.\w{9})?",
    "slack_token": r"(?:(?:xoxe\.)?xox[abcdeoprs]|xapp)-[A-Za-z0-9-]{16,}",
    "stripe_key": r"[sr]k_(?:live|test|prod)_[A-Za-z0-9]{16,}|whsec_[A-Za-z0-9+/]{24,}=*",
    "huggingface_token": r"(?:hf|api_org)_[A-Za-z0-9]{30,}",
    "npm_token": r"npm_[A-Za-z0-9]{30,}",
    "pypi_token": r"pypi-Ag[\w-]{40,}",
    "sendgrid_key": r"SG\.[\w-]{16,}\.[\w-]{30,}",
    "twilio_key": r"SK[0-9a-fA-F]{32}\b",
    "telegram_token": r"(?:bot)?(\d{8,10}:AA[\w-]{30,})",
    "discord_token": r"[MNO][\w-]{23,27}\.[\w-]{6}\.[\w-]{27,}",
    "api_key": (
        r"(?:gsk_|xai-|pplx-|r8_|fw_|csk-|do[opr]_v1_|shp(?:at|ss|ca|pa)_|lin_api_|ntn_|secret_|sbp_|key-"
        r"|dapi|dp\.(?:pt|st)\.|sk_)[A-Za-z0-9]{32,}"
        r"|(?:nvapi-|tvly-|pcsk_|lsv2_|glsa_|hv[sb]\.|dckr_pat_|sntryu_|PMAK-|ATATT3|figd_|tskey-"
        r"|sq0(?:atp|csp)-|sb_secret_|AGE-SECRET-KEY-1)[\w-]{22,}(?:=\w*)?"
        r"|sm_[aps]at_[A-Za-z0-9]{16,}"
        r"|[0-9a-f]{32}(?:-us\d{1,2}|\.[A-Za-z0-9]{16})\b|pat[A-Za-z0-9]{14}\.[0-9a-f]{64}\b"
    ),
    "jwt": r"eyJ[\w-]{8,}\.[\w-]{2,}(?:\.[\w-]+){0,3}",
}


# Prefixes, by the alphabet of what follows them.
_BEFORE_ALPHANUMERIC = (
    "AKCp cmVmd CLOJARS_ EZAK EZTK EAAM EAAC EAAG ico- p8e- pnu_ pul- rdme_ rubygems_ s-s4t2ud- s-s4t2af-"
    " shippo_live_ shippo_test_ nfp_ bkua_ phx_ rnd_ napi_ NRAK- NRII- da2- waka_ lin_oauth_ rpa_ esecret_"
    " sbp_oauth_ vcp_ vck_ pdl_live_apikey_ API-"
)
_BEFORE_DASHED = (
    "duffel_live_ duffel_test_ FLWSECK- FLWSECK_TEST- fo1_ fio-u- HRKU-"
    " sgp_ sha256~ tk-us- xkeysib- xsmtpsib- CCIPAT_ CFPAT- ATCTT3 ATBB dckr_oat_ jina_ pat-na1- pat-eu1-"
    " sq0csb- hvr. dp.sa. dp.ct. dp.scim. dp.audit. signkey-prod- tr_prod_ tr_dev_ amzn.mws."
)
_BEFORE_BASE64 = "ops_eyJ eyJrIjoi glc_ fm1a_ fm1r_ fm2_ sntrys_ bedrock-api-key-"


def _any_of(prefixes: str) -> str:
    return "(?:" + "|".join(map(re.escape, prefixes.split())) + ")"


# Some of these prefixes also begin names in code, so a match must pass `is_generated`.
OTHER_KEYS = "|".join(
    (
        rf"{_any_of(_BEFORE_ALPHANUMERIC)}[A-Za-z0-9]{{24,}}",
        rf"{_any_of(_BEFORE_DASHED)}[\w-]{{24,}}=*",
        rf"{_any_of(_BEFORE_BASE64)}[\w+/]{{24,}}(?:=+_[\w+/]+)?=*",
        r"pscale_(?:tkn|oauth|pw)_[\w=.-]{24,}[\w=-]",
        r"4b1d[A-Za-z0-9]{38}\b",
        r"re_[A-Za-z0-9]{8}_[A-Za-z0-9]{24}\b",
        r"A3-[A-Z0-9]{6}(?:-[A-Z0-9]{5,11}){4,5}\b",
        r"dt0[cs]\d\d\.[A-Za-z0-9]+\.[A-Za-z0-9]{24,}",
        r"[ps]at\.[\w-]{22}\.[A-Za-z0-9]{24}\.[A-Za-z0-9]+",
        r"v1\.0-[0-9a-f]{24}-[0-9a-f]{24,}",
        r"dp\.st\.[a-z0-9_-]+\.[A-Za-z0-9]{24,}",
        r"[A-Za-z0-9]+\.atlasv1\.[\w=-]{24,}",
        r"[A-Za-z0-9]+_[A-Za-z0-9]+_mmk\b",
        r"access_token\$production\$\w+\$\w+",
    )
)


def is_generated(value: bytes) -> bool:
    """Letters and digits alternate, or letter case does, more often than in a name made of words."""
    return (
        len(re.findall(rb"[A-Za-z]\d", value)) >= 3
        or len(re.findall(rb"[a-z][A-Z0-9](?![a-z]{2})", value)) >= 4
    )
