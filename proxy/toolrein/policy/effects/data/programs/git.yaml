# git, and the clients of code hosts.
git:
  does: unknown
  bare: read
  shares_options: false
  options: {-C: folder, -c: git_setting, --git-dir --work-tree: path, --exec-path --config-env: unknown}
git status|describe|rev-list|name-rev|show-ref|show-branch|for-each-ref|count-objects|check-ignore|check-attr|cherry|version|fsck|verify-commit|verify-tag|ls-tree|help: {operands: text}
git merge-base: {operands: text, prints: word}
git rev-parse: {operands: text, prints: word, when: {--show-toplevel: {prints: project}, --git-dir --git-path --absolute-git-dir --git-common-dir --show-cdup: {prints: input}}}
git ls-files: {operands: names, prints: files}
git log|show|diff|blame|annotate|shortlog|whatchanged|diff-tree|diff-index|diff-files|range-diff|cat-file:
  operands: tree
  options: {--output: output, -L: tree, -S -G -n --grep --author --since --until --format --pretty --date: text, --contents: input, --ext-diff: unknown}
  when: {--name-only: {prints: files}}
git grep: {operands: [text, tree], options: {-e -A -B -C: text, -f: input, -O --open-files-in-pager: unknown}, when: {-e -f: {operands: tree}, -l --name-only: {prints: files}}}
git add|stage: {does: git, operands: input}
git mv: {does: git, operands: output, options: {-f --force: discard}}
git rm: {does: git, operands: removed, options: {-f --force: discard}, when: {-r: {operands: removed_tree}, --cached: {does: git, operands: names}}}
git commit: {does: git, operands: names, options: {-m --message: text, --author --date -C -c --fixup --squash --trailer: text, -F --file -t --template: input, -n --no-verify: skip_hooks, --amend: rewrite_history}}
git init: {does: git, options: {-b --initial-branch: text, --template: unknown}}
git branch: {does: git, bare: read, operands: text, options: {-D -M -C -f --force: discard, --format --sort: text}, when: {--show-current: {prints: word}}}
git tag: {does: git, bare: read, operands: text, options: {-m --message: text, --format --sort: text, -F --file: input, -d --delete: discard, -f --force: rewrite_history}}
git switch: {does: git, operands: text, options: {-c --create: text, -C --force-create -f --discard-changes --force: discard}}
git checkout: {does: git, operands: revision, options: {-b --orphan: text, -B -p --patch --ours --theirs --pathspec-from-file -f --force: discard}, when: {-b -t --track: {operands: text}}}
git restore: {does: discard, operands: names, options: {-s --source: text, -W --worktree: discard}, when: {-S --staged: git}}
git reset: {does: git, operands: text, options: {--hard: discard, --merge --keep: discard}}
git clean: {does: discard, operands: names, options: {-e --exclude: text}, when: {-n --dry-run: read}}
git stash: {does: git, operands: text, options: {-m --message: text}}
git stash list|show: {operands: text, options: {--output: output}}
git stash drop|clear: {does: discard, operands: text}
git merge|cherry-pick|revert: {does: git, operands: text, options: {-m --message: text, --no-verify: skip_hooks}}
git rebase: {does: rewrite_history, operands: text, options: {-x --exec: script, --no-verify: skip_hooks}, when: {--abort --continue --show-current-patch: git}}
git filter-branch|filter-repo|replace|update-ref: {does: rewrite_history, operands: text}
git reflog: {operands: text, options: {--output: output}}
git reflog expire|delete|drop: {does: discard, operands: text}
git gc: {does: git, options: {--prune: discard}}
git prune|checkout-index|read-tree: {does: discard, operands: text}
git fetch|ls-remote: {does: git, operands: [remote, refspec], options: {--depth -j: text, --upload-pack: unknown, -f --force: discard}}
git pull: {does: git, operands: [remote, refspec], options: {--depth: text, --upload-pack: unknown, -r --rebase: rewrite_history, --no-verify: skip_hooks, -f --force: discard}}
git push: {does: push, operands: [remote, refspec], options: {-f --force-with-lease --mirror --force: rewrite_history, -d --prune --delete: discard, --no-verify: skip_hooks, --receive-pack --exec: unknown, --repo: remote}}
git clone: {does: network, operands: [url, output_tree], options: {-b --branch --depth: text, -u --upload-pack -c --config --template: unknown}}
git remote: {does: settings, bare: read, operands: text}
git remote show|get-url: {operands: text}
git remote update|prune: {does: git, operands: text}
git config: {operands: [text, settings], options: {-f --file: input, -e --edit --unset --unset-all --remove-section: settings}}
git config set|unset|edit|remove-section|rename-section: {does: settings, operands: text}
git config get|list: {operands: text}
git credential|credential-store|credential-cache: {does: credentials, operands: text}
git apply|am: {does: git, operands: patch, options: {--unsafe-paths: unknown, --directory: output_tree, --no-verify: skip_hooks}}
git format-patch|archive: {does: git, operands: text, options: {-o --output --output-directory: output, --remote --exec: unknown}}
git worktree: {does: git, options: {-b: text, -B -f --force: discard}}
git worktree list: read
git worktree remove: {operands: removed_tree}
git submodule: {does: add_package, bare: read, operands: text}
git submodule status|summary: read
git submodule init|update|sync: {does: restore, options: {-f --force: discard, --remote: add_package}}
git submodule foreach: {operands: script}
git submodule deinit: discard
git bisect|notes|sparse-checkout: {does: git, operands: text}
git bisect run: {does: git, operands: command}
git lfs ls-files|status|pull|fetch: git
gh|glab: {does: push, bare: read, operands: text, options: {-R --repo: text}}
gh|glab pr|mr|issue|run|workflow|release|repo|label|gist|cache|ci: {does: push, operands: text, options: {-F --body-file: input}}
gh|glab pr|mr|issue|run|workflow|release|repo|label|gist|cache|ci view|list|ls|status|diff|checks|watch: {does: read_remote, operands: text}
gh status|search|version: {does: read_remote, operands: text}
gh pr checkout: {does: git, operands: text, options: {-f --force: discard}}
gh api: {does: read_remote, operands: remote, options: {-X --method: method, -q --jq: jq, -H --header -t --template: text, -f --raw-field: text, -F --input --field: push, --hostname: url}, when: {-f --raw-field: push}}
gh|glab auth|secret|ssh-key|gpg-key: {does: credentials, operands: text}
gh auth status: {does: read_remote, options: {-t --show-token: credentials}}
gh alias|config|extension: {does: settings, operands: text}
pre-commit|lefthook|husky: settings
pre-commit|lefthook run|validate-config: build
