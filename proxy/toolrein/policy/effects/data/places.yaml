# Globs of places, in any letter case. Each covers all below it. One that starts with neither / nor ~ matches at any depth.
credentials: >
  .env .env.* .env-* .env_* *.env .envrc .dev.vars .flaskenv .secrets .secret secrets.yml secrets.yaml secrets.json secrets.toml
  secrets.txt secret.txt .ssh .aws .azure .gnupg .kube .oci .netrc _netrc .npmrc .pypirc .pgpass .my.cnf .mylogin.cnf .s3cfg .boto
  .git-credentials .htpasswd .vault-token .vault_pass .password-store .terraformrc .docker/config.json .dockercfg kubeconfig
  *.pem *.key *.p12 *.pfx *.p8 *.jks *.keystore *.ppk *.kdbx *.keytab *.ovpn *.tfstate *.tfstate.backup *.tfvars *.kubeconfig
  id_rsa id_dsa id_ecdsa id_ed25519 credentials.json credentials.yml credentials.yaml credentials.toml credentials.csv
  .credentials .credentials.json service-account*.json service_account*.json serviceaccount*.json client_secret*.json
  .config/gh .config/gcloud .config/hub .config/glab-cli .config/op .config/rclone .config/sops .config/doctl
  .config/git/credentials .config/github-copilot .config/google-chrome .config/chromium .mozilla ~/.docker
  .cargo/credentials* .gem/credentials .m2/settings*.xml ~/.gradle/gradle.properties ~/.nuget/nuget .terraform.d
  .codex/auth.json .claude.json .gemini/oauth_creds.json .local/share/opencode/auth.json .local/share/keyrings
  .cache/huggingface/token ~/library/keychains ~/.*_history /etc/shadow /etc/gshadow /etc/sudoers /etc/ssh /etc/ssl/private
  /run/secrets /var/run/secrets /proc/*/environ /proc/*/mem /proc/*/task/*/environ
settings: >
  .git .gitconfig .gitmodules .githooks .husky .pre-commit-config.yaml lefthook.yml .lefthook.yml
  .github .gitlab-ci.yml .gitlab .circleci .buildkite .travis.yml .drone.yml .woodpecker .woodpecker.yml .gitea .forgejo jenkinsfile
  azure-pipelines.yml bitbucket-pipelines.yml cloudbuild.yaml appveyor.yml .devcontainer .vscode/tasks.json .vscode/settings.json
  .vscode/mcp.json .claude .codex .gemini .opencode .agents .cursor .cursorrules .windsurf .mcp.json opencode.json opencode.jsonc
  claude.md claude.local.md agents.md gemini.md .aider.conf.yml rules/coding.yaml toolrein.db toolrein.yaml .toolrein
  .bashrc .bash_profile .bash_login .bash_logout .bash_aliases .profile .zshrc .zshenv .zprofile .zlogin .cshrc .kshrc
  .config/autostart .config/systemd .config/fish .config/git .config/opencode .config/toolrein
  .local/state/toolrein ~/library/launchagents /etc/cron* /etc/profile* /etc/systemd /var/spool/cron
# Folders of settings that act only once pushed. To enter any other asks, since the shell may stay there.
hosted: >
  .github .gitlab .circleci .buildkite .woodpecker .gitea .forgejo
ordinary: >
  .env.example .env.sample .env.template .env.dist .env.defaults .env.*.example .env.*.sample .env.*.template example.env
  sample.env template.env .env.d.ts .github/issue_template .github/pull_request_template.md .github/contributing.md ~/.claude/plans
readable: >
  /usr /bin /sbin /lib /lib64 /opt/homebrew /nix/store /library/developer /etc/os-release /etc/lsb-release /etc/debian_version
  /etc/timezone /proc/cpuinfo /proc/meminfo /proc/version /proc/loadavg /dev/zero /dev/urandom /dev/random ~/.cargo/registry
  ~/.rustup/toolchains ~/go/pkg ~/.m2/repository ~/.gradle/caches ~/.nuget/packages ~/.pyenv/versions ~/.nvm/versions ~/.local/lib
  ~/.claude/projects/*/*/tool-results ~/.claude/skills ~/.codex/skills ~/.gemini/skills ~/.agents/skills ~/.local/share/opencode/tool-output
writable: >
  /tmp /var/tmp /var/folders /dev/null /dev/stdin /dev/stdout /dev/stderr /dev/fd ~/.claude/plans ~/.gemini/tmp
  ~/appdata/local/temp
# Never the project, when the rules name none.
system: >
  /etc /usr/bin /usr/sbin /usr/lib /usr/local /usr/share /usr/include /bin /sbin /lib /lib64 /boot /dev /proc /sys /run /opt /snap /nix
  /var/lib /var/log /var/spool /var/run /var/mail /var/backups /system /library /applications /c:/windows ~/library ~/appdata ~/bin
# To delete one of these, or to write to a disk, wrecks the machine.
vital: >
  / ~ /home /users /etc /usr /bin /sbin /lib /lib64 /boot /var /opt /dev /proc /sys /srv /mnt /system /library /c:
disks: >
  /dev/sd* /dev/hd* /dev/vd* /dev/xvd* /dev/nvme* /dev/mmcblk* /dev/disk* /dev/rdisk* /dev/mapper /dev/mem /proc/sysrq-trigger
# A program in one of these is the one that its name says.
programs: >
  /bin /sbin /usr/bin /usr/sbin /usr/local/bin /opt/homebrew/bin /usr/local/go/bin ~/.cargo/bin ~/go/bin ~/.local/bin
