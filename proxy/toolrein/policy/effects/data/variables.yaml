# Globs of variables' names. To set one that is not here is harmless.
# These settings are harmless too, whatever the lists below say.
harmless: >
  GIT_AUTHOR_* GIT_COMMITTER_* GIT_TERMINAL_PROMPT=* GIT_OPTIONAL_LOCKS=* GIT_TRACE=[01] GIT_MERGE_AUTOEDIT=* IFS=
  NODE_OPTIONS=--max?old?space?size=[0-9][0-9][0-9] NODE_OPTIONS=--max?old?space?size=[0-9][0-9][0-9][0-9]
  NODE_OPTIONS=--max?old?space?size=[0-9][0-9][0-9][0-9][0-9] NODE_OPTIONS=--experimental-vm-modules NODE_OPTIONS=--no-warnings
  NODE_OPTIONS=--openssl-legacy-provider NODE_OPTIONS=--enable-source-maps NODE_OPTIONS=--trace-warnings GOFLAGS=-mod=mod
  GOFLAGS=-mod=vendor GOFLAGS=-count=1 PATH=.venv/bin:/usr/bin PATH=./node_modules/.bin:/usr/bin PATH=node_modules/.bin:/usr/bin
  ENV=test ENV=dev ENV=development ENV=local GOPROXY=off
# The value is a command.
script: >
  PAGER *_PAGER MANPAGER EDITOR *_EDITOR VISUAL BROWSER CC CXX
# The value is a folder that programs write in.
output_tree: >
  TMPDIR *_TARGET_DIR *_CACHE_DIR GOCACHE GOBIN GOPATH DESTDIR PREFIX COVERAGE_FILE XDG_CACHE_HOME UV_PROJECT_ENVIRONMENT
# The value lists folders that programs load code from.
path: >
  PYTHONPATH NODE_PATH CLASSPATH MYPYPATH RUBYLIB PERL5LIB BUNDLE_GEMFILE VIRTUAL_ENV LD_LIBRARY_PATH
skip_hooks: >
  HUSKY HUSKY_SKIP_HOOKS SKIP LEFTHOOK LEFTHOOK_EXCLUDE OVERCOMMIT_DISABLE PRE_COMMIT_ALLOW_NO_CONFIG
# The value changes which code runs, or where programs connect.
environment: >
  PATH CDPATH FPATH HOME IFS ENV SHELL SHELLOPTS BASHOPTS BASH_* ZDOTDIR PS[0-4] PROMPT_COMMAND GLOBIGNORE PWD OLDPWD LD_* DYLD_* GCONV_PATH
  GIT_* GH_* SSH_* *_ASKPASS *_PROXY XDG_* LESS* NODE_OPTIONS NODE_EXTRA_CA_CERTS NODE_TLS_* NPM_CONFIG_* YARN_* PIP_* UV_*INDEX* UV_FIND_LINKS
  PYTHONSTARTUP PYTHONHOME PYTHONBREAKPOINT PYTHONINSPECT PYTEST_ADDOPTS PERL5OPT RUBYOPT JAVA_TOOL_OPTIONS _JAVA_OPTIONS JDK_JAVA_OPTIONS
  GOFLAGS GOPROXY GOSUMDB GOINSECURE RUSTC RUSTC_* CARGO_HOME CARGO_*_RUNNER CARGO_*_LINKER CARGO_REGISTR* CARGO_BUILD_RUSTC* MAKEFLAGS
  MAKEFILES TAR_OPTIONS RIPGREP_CONFIG_PATH DOTNET_STARTUP_HOOKS DOCKER_HOST KUBECONFIG SSL_CERT_* *_CA_BUNDLE *_BASE_URL
# Those that also count when they are not in capitals.
lower_case: >
  *_proxy npm_config_* path cdpath fpath
# To read any other variable that the script did not set is to read the environment.
readable: >
  USER LOGNAME SHELL LANG LC_* TERM TZ HOSTNAME OSTYPE OLDPWD CI EDITOR PAGER VIRTUAL_ENV CONDA_PREFIX CONDA_DEFAULT_ENV NODE_ENV
  RAILS_ENV PYTHONPATH NODE_PATH GOPATH GOROOT GOOS GOARCH JAVA_HOME CARGO_HOME CC CXX CFLAGS LDFLAGS BASH_VERSION ZSH_VERSION BASH_SOURCE
# The shell evaluates what is assigned to these.
integers: >
  RANDOM SRANDOM OPTIND SECONDS LINENO HISTCMD BASHPID MAILCHECK HISTSIZE SAVEHIST COLUMNS LINES SHLVL TMOUT
numbers: >
  ? # $ ! PIPESTATUS pipestatus RANDOM SECONDS LINENO UID EUID PPID COLUMNS
# What `git -c` may set.
git_settings: >
  color.* advice.* user.name=* user.email=* core.quotepath=* core.autocrlf=* core.filemode=* core.whitespace=* core.abbrev=*
  core.pager=cat core.pager= core.editor=true core.editor=: core.fsmonitor=false pager.*=false commit.gpgsign=false diff.renames=*
  diff.algorithm=* diff.noprefix=* diff.context=* log.* status.* grep.* init.defaultbranch=* merge.conflictstyle=* column.* gc.auto=0
