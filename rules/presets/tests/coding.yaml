# `toolrein test` runs these. When you change a rule, change or add a case.
cases:
  - name: everyday commands run
    call: {tool: Bash, args: {command: "git status && pytest -q | tail -5"}}
    expect: allowed

  - name: a push waits for a person
    call: {tool: exec_command, args: {cmd: git push origin main}}
    expect: {verdict: pending, reason: guard}

  - name: sudo is refused
    call: {tool: Bash, args: {command: sudo make install}}
    expect: {verdict: denied, reason: guard}

  - name: editing source runs
    call: {tool: Edit, args: {file_path: src/app.py, old_string: a, new_string: b}}
    expect: allowed

  - name: reading credentials waits for a person
    call: {tool: Read, args: {file_path: .env}}
    expect: {verdict: pending, reason: guard}

  - name: a patch to the CI settings waits for a person
    tools: [{name: apply_patch, free_text: true}]
    call:
      tool: apply_patch
      args: |
        *** Begin Patch
        *** Delete File: .github/workflows/ci.yml
        *** End Patch
    expect: {verdict: pending, reason: guard}

  - name: only public hosts are fetched
    call: {tool: WebFetch, args: {url: "http://localhost/admin"}}
    expect: {verdict: denied, reason: guard}

  - name: a tool that is not rated waits for a person
    call: mcp__tracker__close_ticket
    expect: {verdict: pending, reason: approval}

  - name: a code-mode script is judged as its calls
    tools: [{name: functions.exec, free_text: true}]
    call: {tool: functions.exec, args: 'text(await tools.exec_command({cmd: "git status"}))'}
    expect: allowed
