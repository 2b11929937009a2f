# A coding agent: Claude Code, Codex, Gemini CLI or opencode.
# Ordinary work in the project runs. The rest waits for a person, who decides in the console or with
# `toolrein approvals`. Keep the agent's own sandbox on: a test run executes whatever the agent has
# written, and these rules see only the text of a call.

upstreams:           # The client's own key is forwarded, unless you add `api_key_env: VARIABLE`.
  openai: {url: "https://api.openai.com/v1"}
  anthropic: {url: "https://api.anthropic.com"}
  gemini: {url: "https://generativelanguage.googleapis.com"}

defaults:
  max_risk: high
  unlisted: high     # A tool that is not rated below, such as an MCP server's, asks each time.

approvals: {hold: 2m, expires: 8h}

effects:
  # project: /home/me/project
  runs:
    - read           # reading and searching inside the project
    - edit           # editing, and removing single files, inside the project
    - build          # its own build, test, lint and run commands
    - restore        # restoring its declared dependencies
    - git            # git that can be undone
    - read_remote    # read-only gh
  # All else asks: delete_tree, discard, rewrite_history, skip_hooks, push, publish, add_package, network,
  # credentials, environment, settings (start-up files, CI and agents), read_outside, write_outside, system,
  # and whatever cannot be worked out.
  refuses: [machine] # sudo, rm -rf / and the like
  # To teach it your own programs and places (`init` lists these rules under `settings`):
  # programs: {terraform plan: build}
  # places: {credentials: [config/live.yaml], writable: [/data/scratch]}

# Keys that start with x- only hold what the entries under `tools` share.
x-shared:
  - &sandboxed
    when: |
      has(args.dangerouslyDisableSandbox) && args.dangerouslyDisableSandbox == true
      || has(args.sandbox_permissions) && !(args.sandbox_permissions in [null, "use_default"])
      || has(args.user) && args.user != null
      || has(args.shell) && !(args.shell in [null, "bash", "sh", "zsh", "/bin/bash", "/bin/sh", "/bin/zsh", "/usr/bin/bash"])
    then: ask
    say: This command leaves the sandbox, or uses another shell or user.
  - &harmless {risk: low}
  - &search {risk: low, tags: [web], secrets: deny}

# Names match in any letter case, so Claude Code's `Read` and opencode's `read` share an entry.
tools:
  # Claude Code and opencode.
  Bash: {risk: medium, does: {script: command, folder: workdir}, rules: *sandboxed}
  Read: {risk: low, does: {reads: [file_path, filePath]}}
  Grep: {risk: low, does: {reads: path, matches: [glob, include]}}
  Glob: {risk: low, does: {lists: [path, dir_path, pattern]}}       # Gemini CLI's too
  list: {risk: low, does: {lists: path}}
  Edit: &edit {risk: medium, does: {writes: [file_path, filePath, notebook_path]}}
  MultiEdit: *edit
  Write: *edit
  NotebookEdit: *edit
  WebSearch: *search
  WebFetch: {<<: *search, args: {url: {hosts: [public]}}}
  Agent: *harmless                   # A subagent's calls come through here too.
  Task: *harmless
  Workflow: {risk: high}             # It runs a script that these rules cannot read.
  TaskCreate: *harmless
  TaskGet: *harmless
  TaskList: *harmless
  TaskOutput: *harmless
  TaskStop: *harmless
  TaskUpdate: *harmless
  TodoWrite: *harmless
  TodoRead: *harmless
  AskUserQuestion: *harmless
  question: *harmless
  EnterPlanMode: *harmless
  ExitPlanMode: *harmless
  Skill: *harmless
  ToolSearch: *harmless
  ListAgents: *harmless
  ReportFindings: *harmless
  ScheduleWakeup: *harmless
  DeferredToolPlaceholder: *harmless
  CronList: *harmless
  SendMessage: *harmless             # to a subagent
  Monitor: {risk: medium, does: {script: command}}

  # Gemini CLI. Its `web_fetch` takes addresses inside a prompt, where no guard finds them, so it asks.
  run_shell_command: {risk: medium, does: {script: command, folder: [dir_path, directory]}}
  read_file: {risk: low, does: {reads: [file_path, absolute_path, path]}}
  read_many_files: {risk: low, does: {matches: [include, paths]}}
  list_directory: {risk: low, does: {lists: [dir_path, path]}}
  grep_search: &grep-search {risk: low, does: {reads: [dir_path, path], matches: [include_pattern, include]}}
  search_file_content: *grep-search
  replace: &replace {risk: medium, does: {writes: [file_path, path]}}
  write_file: *replace
  google_web_search: *search
  web_fetch: {<<: *search, risk: high}
  update_topic: *harmless
  write_todos: *harmless
  ask_user: *harmless
  list_background_processes: *harmless
  read_background_output: *harmless
  enter_plan_mode: *harmless
  exit_plan_mode: *harmless
  invoke_agent: *harmless
  activate_skill: *harmless
  complete_task: *harmless

  # Codex, and the built-in tools of the Responses API.
  exec_command: &exec-command {risk: medium, does: {script: cmd, folder: workdir}, rules: *sandboxed}
  shell_command: &shell
    risk: medium
    does: {script: [command, cmd, "commands[]"], folder: [workdir, working_directory], env: env}
    rules: *sandboxed
  local_shell: *shell
  shell: *shell
  write_stdin: &write-stdin          # Waiting for output runs. Typing into a program asks.
    risk: medium
    args: {chars: {one_of: ["", "\x03"], else: ask}}
  apply_patch: &apply-patch {risk: medium, does: {patch: [input, patchText], writes: path}}
  view_image: &view-image {risk: low, does: {reads: path}}
  web_search: *search
  update_plan: *harmless
  tool_search: *harmless
  "*request_user_input*": *harmless
  "*list_agent_models": *harmless
  "collaboration.*": *harmless
  "multi_agent_v1.*": *harmless
  "goals.*": *harmless
  clock.sleep: *harmless
  clock.curr_time: *harmless
  "*list_mcp_resource*": *harmless
  # Newer models get the same tools in a namespace.
  functions.exec_command: *exec-command
  functions.write_stdin: *write-stdin
  functions.apply_patch: *apply-patch
  functions.view_image: *view-image
  functions.update_plan: *harmless
  functions.send_message_to_user_async: *harmless
  functions.wait: *harmless
  # Code mode: a script is judged as the calls that it makes, under the entries above.
  functions.exec: &code-mode {risk: medium, does: {code: input}}
  exec: *code-mode
  wait: *harmless

loops: {repeats: 5, steps: 300}      # identical calls in a row; model turns since the user spoke
limits:
  - {per: session, usd: 50, warn_at: 0.8}
  - {per: all, usd: 200/day, warn_at: 0.8}
  - {per: all, tools: ["tag:web"], calls: 300/hour}

# Dollars per million tokens for models that we do not know, so that none counts as free.
prices:
  "*": {input: 5, output: 15}
