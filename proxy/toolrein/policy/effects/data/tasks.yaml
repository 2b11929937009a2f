# Words in the name of a project's task or script, as in `npm run deploy`. The riskiest decides.
build: >
  test tests build assemble bundle compile lint check format fmt typecheck
# Straight after one of those, these name a kind of build.
profiles: >
  release prod production
publish: >
  deploy publish release push upload ship promote rollout
discard: >
  drop destroy reset wipe purge nuke flush truncate
system: >
  install uninstall prod production
# Names that `git checkout` more likely means as a file than as a branch.
files: >
  src lib app apps tests docs doc packages components scripts config public assets internal cmd pkg crates vendor
  examples migrations include spec Makefile Dockerfile Gemfile Rakefile LICENSE README
# Tools, and options of any build tool, that change the files given.
formatters: >
  black isort rustfmt yamlfmt mdformat
rewrites: >
  --write -w --fix --fix-only -i --in-place --apply --autocorrect --write-changes format fmt
# Options whose value chooses tests by name.
filters: >
  --grep --fgrep --grep-invert --testNamePattern --test-name-pattern --filter -k -run
# Names of tasks that are also those of programs.
everyday: >
  watch fmt clear sync script open type size init time tree code
