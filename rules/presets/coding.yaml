# A coding agent, with the tools of Claude Code and Codex.
# Reading, editing and everyday commands run. Everything else waits for a person, who decides in the
# console or with `toolrein approvals`. Keep the agent's own sandbox on: a test run executes whatever
# the agent has written, and these rules see only the text of a call.

upstreams:           # The client's own key is forwarded, unless you add `api_key_env: VARIABLE`.
  openai: {url: "https://api.openai.com/v1"}
  anthropic: {url: "https://api.anthropic.com"}
  gemini: {url: "https://generativelanguage.googleapis.com"}

defaults:
  max_risk: high
  unlisted: high     # A tool that is not rated below, such as an MCP server's, asks each time.

approvals: {hold: 2m, expires: 8h}

# Keys that start with x- only hold what the entries under `tools` share.
x-shell:
  - &everyday        # Each command of a pipeline or list must start with one of these.
    else: ask
    say: This command is not on the everyday list.
    commands: [
      cd, pwd, ls, tree, find, cat, head, tail, nl, wc, sed -n, cut, grep, rg, diff, stat, which, echo, mkdir,
      git status, git diff, git log, git show, git blame, git grep, git ls-files, git rev-parse,
      git branch --show-current, git add, git commit -m,
      # These run the project's code. Take them out if the agent has no sandbox.
      pytest, python -m pytest, python3 -m pytest, ruff, mypy, make test, make lint,
      npm test, npm run test, npm run lint, npm run build, tsc,
      cargo build, cargo check, cargo clippy, cargo test, go build, go test, go vet,
    ]
  - &shell-rules     # Patterns catch mistakes. Quoting or a glob can hide a word from them.
    - when: |
        ["command", "cmd", "commands"].exists(key, key in args && args[key] != null
          && (type(args[key]) == string ? [args[key]] : args[key]).exists(text, text.matches(
          r'(^|[;&|(\n])\s*(sudo|doas|mkfs\S*|shutdown|reboot)\s|\brm\s+(-\S+\s+)+(/|~/?|\$HOME/?)\*?(\s|;|$)')))
      then: deny
      say: Commands that act on the whole machine are not allowed.
    - when: |
        ["command", "cmd", "commands"].exists(key, key in args && args[key] != null
          && (type(args[key]) == string ? [args[key]] : args[key]).exists(text, text.matches(
          r'\s-(exec\w*|ok|okdir|delete|fprint\w*|fls|toolexec)\b|\s--(pre|output|open-files|hostname-bin|amend|no-verify)\b'
          + r'|\b(git grep|tree)\b[^|;&]*\s-[oO]|\bsed [^|;&]* -[-a-z]|\bsed -n \W?[\d,$]*([^\d,$p\x22\x27]|p[^\x22\x27 ])')))
      then: ask
      say: This option makes an everyday command write files or run other programs.
    - when: |
        ["command", "cmd", "commands"].exists(key, key in args && args[key] != null
          && (type(args[key]) == string ? [args[key]] : args[key]).exists(text, text.matches(
          r'(?i)(^|[^\w.])\.(env|ssh|aws|gnupg|kube|netrc|npmrc|pypirc|git-credentials)\b|\.pem\b|/environ\b|\$\{?\w*(key|token|secret|password)')))
      then: ask
      say: This command may read credentials.
    - when: |
        has(args.dangerouslyDisableSandbox) && args.dangerouslyDisableSandbox == true
        || has(args.sandbox_permissions) && !(args.sandbox_permissions in [null, "use_default"])
        || has(args.shell) && !(args.shell in [null, "bash", "sh", "zsh", "/bin/bash", "/bin/sh", "/bin/zsh"])
      then: ask
      say: This command leaves the sandbox, or uses another shell.
    - when: |        # The patterns above read a script, not a list of words.
        has(args.command) && type(args.command) == list && size(args.command) > 0
        && (args.command[0].matches(r'^(sudo|doas|mkfs\S*|shutdown|reboot)$')
          || args.command[0] == "rm" && args.command.exists(word, word.matches(r'^(/|~/?)\*?$')))
      then: deny
      say: Commands that act on the whole machine are not allowed.
    - when: |
        has(args.command) && type(args.command) == list
          && !(size(args.command) == 3 && args.command[0].matches(r'^(/usr/bin/|/bin/)?(ba|da|z)?sh$'))
        || has(args.env) && args.env != null && size(args.env) > 0
        || has(args.user) && args.user != null
        || !["command", "cmd", "commands"].exists(key, key in args)
      then: ask
      say: This command is not a plain shell script, or sets its own user or environment.

x-files:
  - &not-credentials
    when: |
      ["file_path", "notebook_path", "path", "glob"].exists(key, key in args && args[key] != null && args[key].matches(
        r'(?i)(^|[/\\*])\.(env|ssh|aws|gnupg|kube|netrc|npmrc|pypirc|git-credentials)\b|\.pem$|/environ$'))
    then: ask
    say: This file may hold credentials.
  - &not-settings
    when: |
      ["file_path", "notebook_path"].exists(key, key in args && args[key].matches(
        r'(?i)(^|[/\\])(\.(git|github|claude|codex|mcp\.json|bashrc|zshrc|\w*profile)|toolrein|coding\.yaml)([/\\]|$)|^/(etc|usr|bin)/'))
    then: ask
    say: This file controls what runs, or what the agent may do.

tools:
  # Claude Code. To keep it in one project, add to each of the next seven, with its own field's name:
  #   args: {file_path: {under: [/home/me/project], else: ask}}
  Read: {risk: low, rules: [*not-credentials]}
  Grep: {risk: low, rules: [*not-credentials]}
  Glob: {risk: low}
  Edit: &edit {risk: medium, rules: [*not-credentials, *not-settings]}
  MultiEdit: *edit
  Write: *edit
  NotebookEdit: *edit
  Bash: {risk: medium, args: {command: *everyday}, rules: *shell-rules}
  WebSearch: &search {risk: low, tags: [web], secrets: deny}
  WebFetch: {<<: *search, args: {url: {hosts: [public]}}}
  Agent: &harmless {risk: low}       # A subagent's calls come through here too.
  Task: *harmless
  TaskCreate: *harmless
  TaskGet: *harmless
  TaskList: *harmless
  TaskOutput: *harmless
  TaskStop: *harmless
  TaskUpdate: *harmless
  TodoWrite: *harmless
  AskUserQuestion: *harmless
  EnterPlanMode: *harmless
  ExitPlanMode: *harmless
  Skill: *harmless
  ToolSearch: *harmless

  # Codex.
  exec_command: &exec-command {risk: medium, args: {cmd: *everyday}, rules: *shell-rules}
  shell_command: {risk: medium, args: {command: *everyday}, rules: *shell-rules}
  local_shell: {risk: medium, args: {command: *everyday}, rules: *shell-rules}
  "[s]hell":                         # A glob may guard fields that only some tools of this name have.
    risk: medium
    args: {"commands[]": *everyday, command: *everyday, cmd: *everyday}
    rules: *shell-rules
  write_stdin: &write-stdin          # Waiting for output runs. Typing into a program asks.
    risk: medium
    args: {chars: {one_of: ["", "\x03"], else: ask}}
  apply_patch: &apply-patch
    risk: medium
    rules:
      - when: |
          !has(args.input) && !has(args.path)
          || [has(args.input) ? args.input : "", has(args.path) ? "*** Add File: " + args.path : ""].exists(text, text.matches(
            r'(?im)^\s*\*\*\* (\w+ File|Move to): *(/(etc|usr|bin)/|(.*[/\\])?(\.\./|\.(env|ssh|aws|git|github|claude|codex|mcp\.json|bashrc|zshrc|\w*profile)\b|toolrein/|coding\.yaml))'))
        then: ask
        say: This patch touches credentials, settings or files outside the project.
  view_image: &view-image {risk: low, rules: [*not-credentials]}
  web_search: *search
  update_plan: *harmless
  tool_search: *harmless
  "*request_user_input*": *harmless
  "*list_agent_models": *harmless
  "collaboration.*": *harmless
  "multi_agent_v1.*": *harmless
  "goals.*": *harmless
  clock.sleep: *harmless
  # Newer models get the same tools in a namespace.
  functions.exec_command: *exec-command
  functions.write_stdin: *write-stdin
  functions.apply_patch: *apply-patch
  functions.view_image: *view-image
  functions.send_message_to_user_async: *harmless
  functions.wait: *harmless
  # Code mode: one script drives the other tools, where no rule sees them, so each script asks.
  # docs/start/setups.md says how to have Codex call its tools directly.
  functions.exec: {risk: high}

loops: {repeats: 5, steps: 300}      # identical calls in a row; model turns since the user spoke
limits:
  - {per: session, usd: 50, warn_at: 0.8}
  - {per: all, usd: 200/day, warn_at: 0.8}
  - {per: all, tools: ["tag:web"], calls: 300/hour}

# Dollars per million tokens for models that we do not know, so that none counts as free.
prices:
  "*": {input: 5, output: 15}
