# Words in the name of a project's task or script, as in `npm run deploy`. The first that is found here decides.
build: >
  test tests build assemble bundle compile lint check format fmt typecheck docs
publish: >
  deploy publish release push upload ship promote rollout
discard: >
  drop destroy reset wipe purge nuke flush truncate
system: >
  install uninstall prod production
# Names that `git checkout` more likely means as a file than as a branch.
files: >
  src lib app tests Makefile Dockerfile Gemfile Rakefile LICENSE README
# Names of tasks that are also those of programs.
everyday: >
  watch fmt clear sync script open type size init time tree code
