# The usual Unix programs. docs/rules/effects.md describes the format.
true|false|:|exit|return|break|continue|sleep|shift|clear|sync|uptime|free|df|cal|locale|tty|groups|yes|ulimit|umask|shopt|lscpu|getconf|sw_vers|lsb_release|tput|expr|bc|tr|which|whereis|type|pgrep|lsof|ss|netstat|top|vmstat|nvidia-smi|apropos: {operands: text}
jobs: {operands: text, options: {-x: command}}
wait: {operands: text, options: {-p: unknown}}
whoami|id|uname|arch|nproc|seq|uuidgen: {operands: text, prints: word}
hostname: {does: system, bare: read, prints: word}
date: {operands: text, prints: word, options: {-s --set: system, -d --date: text, -f --file -r: input}}
echo|dirname|basename: {operands: text, prints: operands}
printf: {operands: text, options: {-v: unknown}}
pwd: {prints: folder}
ps: {operands: text, options: {-E: environment}}
ps e|eww|auxe|auxwwe|auxeww|axe: environment
man: {operands: text, options: {-P --pager: script, -H --html: unknown}}
ls|dir|eza|exa: {operands: names, prints: files, options: {-I --ignore --hide: text}}
stat: {operands: names, options: {-c --format --printf: text}}
du|realpath|readlink: {operands: names, options: {--exclude: text}}
tree: {operands: tree, options: {-o: output, -I -P -L: text}}
find: read
fd|fdfind: {operands: [text, tree], prints: files, options: {-x --exec -X --exec-batch: unknown, -e --extension -t --type -E --exclude -d --max-depth: text, --base-directory --search-path: tree}}
cat|tac: {operands: input, prints: input}
head|tail: {operands: input, prints: input, options: {-n --lines -c --bytes: text}}
wc: {operands: input, prints: word, options: {--files0-from: unknown}}
nl|rev|od|hexdump|strings|file|cmp|comm|fold|fmt|expand|unexpand|less|more|md5sum|md5|sha1sum|sha256sum|sha512sum|shasum|cksum|b2sum|zcat|bzcat|xzcat|nm|objdump|readelf|size|ldd|otool|c++filt|zipinfo|pdfinfo|identify: {operands: input}
bat: {operands: input, options: {--pager: script}}
cut: {operands: input, options: {-d --delimiter -f --fields: text}}
paste: {operands: input, options: {-d --delimiters: text}}
join: {operands: input, options: {-t: text}}
column: {operands: input, options: {-s --separator: text}}
base64|iconv|shuf|xmllint: {operands: input, options: {-o --output: output, --xpath: text}}
sort: {operands: input, prints: input, options: {-o --output: output, -k --key -t --field-separator: text, -T: output_tree, --compress-program --files0-from: unknown}}
uniq|xxd: {operands: [input, output], prints: input, options: {-f -s -w -l: text}}
diff|colordiff|cloc|tokei|scc: {operands: tree, options: {-x --exclude -I -U --label: text}}
grep|egrep|fgrep|zgrep|ag|ack:
  operands: [text, tree]
  prints: input
  options: {-e --regexp -A -B -C -m --max-count --exclude --exclude-dir -d: text, -f --file: input, --include: pattern, --pager: script}
  when: {-e --regexp -f --file: {operands: tree}, -l -L --files-with-matches: {prints: files}, -c --count: {prints: word}}
rg:
  operands: [text, tree]
  prints: input
  options: {-e --regexp -A -B -C --context -m --max-count -t --type -T --type-not -r --replace -M -j -d --max-depth --sort --color: text, -f --file --ignore-file: input, -g --glob --iglob: pattern, --pre --hostname-bin: unknown}
  when: {-e --regexp -f --file: {operands: tree}, --files: {operands: tree, prints: files}, -l --files-with-matches: {prints: files}}
sed|gsed:
  operands: [sed, input]
  options: {-e --expression: sed, -f --file: unknown}
  when: {-e --expression: {operands: input}, -i -I --in-place: {does: edit}}
awk|gawk|mawk: {operands: [awk, input], options: {-F -v: text, -f --file -i --include -l --load -E --exec -e --source -o -p -d: unknown}}
jq|gojq: {operands: [jq, input], options: {--indent: text, --arg --argjson: pair, -f --from-file --slurpfile --rawfile: unknown}}
yq: {operands: [jq, input], options: {-o --output-format -p: text, -s --split-exp --from-file: unknown}, when: {-i --inplace: {does: edit}}}
yq e|eval: {operands: [jq, input], when: {-i --inplace: {does: edit}}}
sqlite3: {operands: [path, sql], options: {-cmd -init -A: unknown, -separator: text}, clusters: false, does: read}
mkdir: {operands: output, options: {-m --mode: mode}}
touch: {operands: output, options: {-d --date -t: text, -r --reference: names}}
tee|dos2unix|unix2dos|gzip|gunzip|bzip2|bunzip2|xz|unxz|zstd|strip|mkfifo: {operands: output}
split|csplit: {operands: [input, output], options: {-l -b -n: text, --filter: unknown}}
truncate|shred: {does: discard, operands: output, options: {-s --size -n: text}}
mktemp: {operands: path, prints: temporary, options: {-p --tmpdir: output_tree}}
cp|install: {operands: tree, last: output, options: {-t --target-directory: output_tree, -m --mode: mode, -s --symbolic-link -l --link --strip-program: unknown}, when: {-d --directory: {operands: output}}}
mv: {operands: output, last: output, options: {-t --target-directory: output_tree}}
ln: {operands: output, last: output, options: {-t --target-directory: output_tree}}
rm|unlink|trash: {operands: removed, options: {--no-preserve-root: machine}, when: {-r -R --recursive: {operands: removed_tree}}}
rmdir: {operands: removed}
rimraf|del-cli: {operands: removed_tree}
chmod: {operands: [mode, output], when: {-x -w -r --reference: {operands: output}}}
chown|chgrp|chattr|setfacl: {does: system, operands: [text, output]}
dd: {does: system, operands: path}
apply_patch: {does: edit, operands: patch}
patch: {does: unknown, when: {--dry-run: read}}
tar:
  operands: tree
  options: {-f --file: path, -C --directory: path, --exclude: text, --remove-files: delete_tree, -P --absolute-names -I --use-compress-program --to-command --checkpoint-action -F --info-script --rsh-command -T --files-from: unknown}
  when: {-c --create: edit, -x --extract --get: {does: edit, operands: output}}
zip: {operands: [output, tree], options: {-x: text, -m --move: delete_tree, -T --unzip-command: unknown}}
unzip: {does: edit, operands: [input, text], options: {-d: output_tree}, when: {-l -t -p: read}}
# Programs that run another.
env: {operands: assignment, bare: environment, options: {-u --unset: text, -C --chdir: folder, -S --split-string: unknown}}
cross-env: {operands: assignment}
printenv|history|compgen: {does: environment, operands: text}
printenv PATH|HOME|PWD|SHELL|USER|LANG|VIRTUAL_ENV|NODE_ENV|PYTHONPATH|GOPATH|JAVA_HOME: {operands: environment}
timeout|gtimeout: {operands: [text, command], options: {-s --signal -k --kill-after: text}}
time: {operands: command, options: {-o --output: output, -f --format: text}}
nohup|setsid|builtin|unbuffer|busybox: {operands: command}
nice: {operands: command, options: {-n --adjustment: text}}
stdbuf: {operands: command, options: {-i --input -o --output -e --error: text}}
ionice: {operands: command, options: {-c --class -n --classdata: text}}
exec: {operands: command, options: {-a: text}}
caffeinate: {operands: command, options: {-t -w: text}}
xvfb-run: {operands: command, options: {-n --server-num -s --server-args -p -w --wait: text, -e --error-file -f --auth-file: output}}
command: {operands: command, when: {-v -V: {operands: text}}}
xargs: {operands: command, options: {-I: text, -n --max-args -P --max-procs -L -d --delimiter -s -E: text, -a --arg-file -i --replace -J: unknown}}
hyperfine: {operands: script, options: {-w --warmup -r --runs: text, -p --prepare -s --setup -c --cleanup: script}}
sh|bash|zsh|dash|ksh: {operands: program, bare: unknown, options: {-o -O: text, -i -s --rcfile --init-file: unknown}, when: {-c: {does: read, operands: [script, path]}, -n: {operands: input}}}
source|.: {operands: program}
eval: {does: unknown, operands: script}
alias|trap|watch|parallel|fish|pwsh|powershell|cmd|osascript|expect|script|vi|vim|nvim|nano|emacs|ed|ex|gdb|lldb: {does: unknown, operands: text}
perl: {does: build, operands: program, options: {-e -E: sed, -M -m -x -d -F: unknown}, when: {-v: read, -e -E: {does: read, operands: input}, -i: edit}, bare: unknown}
# The network.
curl:
  operands: url
  bare: network
  options: {-o --output -D --dump-header -c --cookie-jar: output, --output-dir: output_tree, -H --header -A --user-agent -w --write-out -m --max-time --connect-timeout --retry -u --user: text, -X --request: method, --url -x --proxy: url, -T --upload-file -F --form -d --data-binary --data-raw --data-urlencode --json --data: upload, -K --config --unix-socket --resolve --connect-to: unknown}
wget: {operands: url, bare: network, options: {-O --output-document -o: output, -P --directory-prefix: output_tree, --post-file --post-data --body-file: upload, -i --input-file -e --execute: unknown}}
ssh|scp|sftp|rsync|nc|ncat|netcat|socat|telnet|ftp|rclone|ngrok|cloudflared|mail|sendmail|http|https|xh|aria2c|nmap: {does: unknown, operands: text}
ping|dig|nslookup|host|traceroute|whois: {operands: url, bare: network, options: {-c -W -t: text}}
ssh-keygen|ssh-add|ssh-agent|ssh-copy-id|gpg|pass|op|security|secret-tool|vault|keytool|sops|openssl: {does: credentials, operands: text}
# The machine.
sudo|doas|su|pkexec|shutdown|reboot|halt|poweroff|init|mkfs|mke2fs|mkswap|fdisk|sfdisk|parted|wipefs|blkdiscard: {does: machine, operands: text}
kill|pkill|killall|fuser|service|launchctl|mount|umount|iptables|ufw|sysctl|useradd|usermod|userdel|passwd|open|xdg-open|pbcopy|pbpaste|xclip|tmux|screen|defaults|diskutil: {does: system, operands: text}
systemctl: {does: system, operands: text}
systemctl reboot|poweroff|halt: machine
crontab|at: {does: settings, operands: text}
apt|apt-get|dnf|yum|apk|pacman|brew|snap|dpkg|conda|mamba|micromamba|pipx|nvm|pyenv|rbenv|asdf|mise|sdk|corepack|vcpkg|conan: {does: add_package, operands: text}
apt|brew|conda|mamba|pipx|nvm|pyenv|rbenv|asdf|mise list|ls|info|versions|version|current|which: {operands: text}
conda|mamba|micromamba run: {operands: command, options: {-n --name: text}}
docker|podman|docker-compose|kubectl|helm|terraform|tofu|pulumi|aws|gcloud|az|psql|mysql|mongosh|redis-cli|dropdb|ansible|ansible-playbook: {does: system, operands: text}
docker|podman ps|images|version|logs: {operands: text}
docker|podman build: {does: build, options: {-t --tag --target --platform --build-arg: text, -o --output: path, --push: publish, --secret --ssh: credentials}}
docker|podman push: {does: publish, operands: text}
docker|podman login: {does: credentials, operands: text}
docker|podman run|exec: {does: unknown, operands: text}
docker compose: {does: system, operands: text, options: {-f --file: input}}
docker compose ps|logs|version: {operands: text}
docker compose build: {does: build, options: {--push: publish}}
docker-compose ps|logs|version: {operands: text}
terraform|tofu fmt|validate|version: build
helm lint|version: build
kubectl|aws|gcloud|az version: read
vercel|netlify|fly|flyctl|heroku|firebase|wrangler|serverless|cdk|sam|goreleaser|semantic-release|release-it|gh-pages|twine: {does: publish, operands: text}
twine check: build
claude|codex|gemini|opencode|toolrein: {does: unknown, operands: text}
shellcheck|shfmt|hadolint|yamllint|actionlint|markdownlint|markdownlint-cli2|codespell|typos|vale|taplo|sqlfluff|protoc|dot|pandoc|hugo|mdbook|doxygen|ctags|bats: build
