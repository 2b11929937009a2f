"""The starter rules, and `defaults.risk_by_name`, which they rate tools by."""

from random import Random

import pytest

from toolrein.core.risk import Risk
from toolrein.policy.tools import ToolKey, resolve
from toolrein.rules.diagnostics import RulesError
from toolrein.rules.loader import load_rules, starter_rules
from toolrein.rules.tool_names import harms_in

HARMFUL = {
    "destructive": """delete_file fs.remove drop_table drop_user rm rmdir kill_process force_push_branch
        git_reset_hard todo_list_delete search_delete_index find_and_delete delete_history deleteuser bulkdelete
        truncate_table flush_db remove_user_from_team delete.user 删除订单 订单删除 查询并删除用户 删除记录""",
    "shell": """bash local_shell shell_exec run_terminal_cmd run_in_terminal execute_command python_repl
        browser_run_code_unsafe browser_evaluate evaluate_script code_interpreter code_execution PowerShell
        start_process pods_exec execute_javascript terminal localshell run_script_get_output
        执行命令 运行Python代码""",
    "money": """transfer send_money create_refund refunds.create pay_invoice create_payment_intent refund_order
        pay_by_check wire_transfer charge_credit_card withdraw_funds place_order buy_stock 转账 申请退款""",
    "mail": """send_email sendemail gmail_send_message gmail.users.messages.send email_send reply_to_email
        send_email_report send_email_to_list send_sms 发送邮件 发短信""",
}
ORDINARY = """read_file web_search list_deleted_items select_dropdown dropbox_search get_payment_status
transfer_to_agent transfer_to_payment_agent transfer_file get_transfer get_sender_email draft_email search_emails
get_refund_policy refund_policy list_refunds refunds.list list_skills get_execution_status get_airport_terminal
get_price_drop get_marketplace_order get_payload browser_drop drag_and_drop remove_background remove_label
remove_from_cart get_delete_marker undelete_file get_shell_history BashOutput run_tests run_code_review
evaluate_expression start_hiring_process clear_all_filters reset_db_password create_payment_link
paymentLinks.create payment_schedule payments_create_customer get_pay_stub send_message get_kill_count
send_payment_reminder withdraw_application data.transfer 执行坐标转换
查询退款 退款记录查询 获取支付方式 列出已删除文件 支付宝余额 开发邮件模板"""
PREFIXES = ["", "mcp__acme__", "mcp.acme.", "functions.", "mcp__delete-pay__"]


def styles(name):
    words = name.split("_")
    return {name, "-".join(words), "".join(each[0].upper() + each[1:] for each in words)} | (
        {name.upper()} if name.islower() else set()
    )


def rule_for(ruleset, name, task=None):
    return resolve(ruleset, ToolKey(name, "default", task)).enforced


@pytest.fixture(scope="module")
def starter():
    return load_rules(starter_rules())


@pytest.fixture
def load(tmp_path):
    def load(text):
        (tmp_path / "rules.yaml").write_text(text)
        return load_rules(tmp_path / "rules.yaml")

    return load


@pytest.mark.parametrize("harm", HARMFUL)
def test_harmful_names_are_hidden_and_tagged_in_any_style_under_any_prefix(starter, harm):
    for name in HARMFUL[harm].split():
        for written in (prefix + each for prefix in PREFIXES[:4] for each in styles(name)):
            rule = rule_for(starter, written)
            assert (rule.risk, rule.tags) == (Risk.HIGH, {harm}), written


def test_look_alikes_are_shown(starter):
    names = (prefix + each for name in ORDINARY.split() for prefix in PREFIXES for each in styles(name))
    assert [name for name in names if rule_for(starter, name).risk > starter.rules.defaults.max_risk] == []


def test_a_server_gives_an_object_only_to_a_tool_that_names_none():
    assert harms_in("mcp__gmail__send_message") == {"mail"}
    assert harms_in("mcp__shell__run") == {"shell"}
    assert not harms_in("mcp__payments__create_customer") | harms_in("mcp__shell__list_sessions")


def test_any_name_can_be_read():
    random = Random(0)
    parts = [*ORDINARY.split(), *str.split("_ __ . / : * and to remove drop 并 \ud800 ß"), ""]
    for _ in range(2000):
        name = "".join(random.choices(parts, k=random.randint(0, 4)))
        assert "destructive" in harms_in(f"{name}_and_delete_file")
        assert harms_in(name) <= HARMFUL.keys()


def test_a_names_risk_stands_where_a_globs_would(load):
    rules = load("""
defaults:
  risk_by_name:
    mail: high
tools: {send_sms: {risk: low}, "send_*": {risk: medium}, "*_bulk_*": {risk: critical}}
tasks: {quiet: {except: ["tag:mail"]}}
""")
    risks = [rule_for(rules, name).risk for name in ("send_sms", "send_email", "send_bulk_email", "rm")]
    assert risks == [Risk.LOW, Risk.HIGH, Risk.CRITICAL, Risk.MEDIUM]
    assert rule_for(rules, "send_email").risk_rule == "rules.yaml:4"
    assert rule_for(rules, "send_sms", "quiet").barred.reason == "task"


def test_a_name_does_not_list_a_tool(load):
    rules = load("defaults: {unlisted: deny, max_risk: high, risk_by_name: {shell: high}}")
    assert rule_for(rules, "bash").barred.reason == "banned"


def test_an_unknown_kind_is_an_error(load):
    with pytest.raises(RulesError) as raised:
        load("defaults: {risk_by_name: {shel: high}}")
    assert 'Did you mean "shell"' in str(raised.value.diagnostics[0])


def test_it_serves_a_stranger_unedited(starter):
    rules = starter.rules
    assert (starter.warnings, rules.agents, rules.upstreams["openai"].api_key_env) == ((), None, None)
    assert rules.defaults.unlisted <= rules.defaults.max_risk
    assert rules.prices["*"].output > 0
