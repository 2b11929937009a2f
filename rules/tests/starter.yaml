# `toolrein test` runs these. When you change a rule, change or add a case.
cases:
  - name: a tool that no entry rates runs
    call: {tool: get_weather, args: {city: Oslo}}
    expect: allowed

  - name: destructive, shell, money and mail tools are hidden
    tools: [web_search, delete_file, bash, create_refund, send_email]
    expect: {hidden: [delete_file, bash, create_refund, send_email]}

  - name: a name is read in any style, under any prefix, and in Chinese
    tools: [mcp__github__deleteRepo, browser_evaluate, 发送邮件, 查询退款]
    expect: {hidden: [mcp__github__deleteRepo, browser_evaluate, 发送邮件]}

  - name: harmless tools with similar names are shown
    tools: [list_deleted_items, select_dropdown, list_refunds, transfer_to_agent, draft_email]
    expect: {hidden: []}

  - name: a call to a hidden tool is refused
    call: {tool: delete_file, args: {path: notes.txt}}
    expect: {verdict: denied, reason: risk}

  - name: the sixth identical call in a row is a loop
    earlier:
      - {tool: job_status, result: running, times: 5}
    call: job_status
    expect: {verdict: denied, reason: loop}

  - name: polling goes on while the result changes
    earlier:
      - {tool: job_status, result: queued, times: 3}
      - {tool: job_status, result: running, times: 2}
    call: job_status
    expect: allowed
