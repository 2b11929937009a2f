# Starter rules. Every *.yaml file in this folder is merged, and a running proxy follows your edits.
# `toolrein check` finds mistakes; `toolrein audit list` shows what was decided.

mode: enforce        # shadow: record every verdict and change no traffic
timezone: UTC        # where a day and a month begin

upstreams:
  openai:
    url: https://api.openai.com/v1
    # The client's own key is forwarded. To keep it from your agents, name its variable here
    # and give them keys of their own under `agents`.
    # api_key_env: OPENAI_API_KEY
  anthropic: {url: "https://api.anthropic.com"}
  gemini: {url: "https://generativelanguage.googleapis.com"}
  # local: {url: "http://localhost:11434/v1", models: ["qwen*"]}

defaults:
  max_risk: medium   # low < medium < high < critical. The model is not shown riskier tools.
  unlisted: medium   # So a tool that no entry rates works. `deny` allows only those you rate.
  on_deny: reask     # Tell the model why and ask again. `message` ends the turn; `error` is a 403.
  # The risk of tools whose names, in English or Chinese, say that they do harm. `high` is above
  # `max_risk`, so these are hidden and refused. Each kind is also a tag, as in `tag:shell`.
  risk_by_name:
    destructive: high   # delete_file, dropTable, 删除订单; not list_deleted_items
    shell: high         # bash, run_command, browser_evaluate; not get_shell_history
    money: high         # create_refund, pay_invoice, 转账; not list_refunds
    mail: high          # send_email, send_sms; not draft_email

# Generous, to stop a runaway and not ordinary work.
loops: {repeats: 5, steps: 200}   # identical calls in a row; model turns since the user spoke
limits:
  - {per: session, calls: 1000}
  - {per: session, usd: 50}
  - {per: all, calls: 3000/minute}
  - {per: all, usd: 500/day}

# Dollars per million tokens. The glob prices models that we do not know, so none counts as free.
prices:
  "*": {input: 5, output: 15}
  # "qwen*": {input: 0, output: 0}

# A task shows the model only the tools for one job. A request chooses it by its base URL
# (/t/research/v1), by the x-toolrein-task header, or by a `match` word in the first user message.
# tasks:
#   research: {tools: ["*search*", "read_*"], match: [research, 调研]}
#   support: {except: ["tag:shell", "tag:money"]}

# With `agents`, every request needs a key. `toolrein key new helpdesk` makes one.
# agents:
#   helpdesk:
#     key_sha256: "the digest that the command prints"
#     tasks: [support, research]
#     restrict: {"*search*": {rate: 60/minute}}
