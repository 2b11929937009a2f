# Rust.
cargo: {does: unknown, bare: read, options: {--target-dir: output_tree, -C: folder, -p --package -F --features: text, --config: unknown, --index --registry: network}}
cargo build|b|check|c|test|t|run|r|bench|clippy|fmt|doc|clean|nextest|tree|metadata|fix|expand|llvm-cov|tarpaulin|audit|deny|machete|insta|new|init|package|miri|version: build
cargo fetch|vendor|generate-lockfile: restore
cargo add|remove|rm|install|uninstall|update|binstall: {does: add_package, operands: text}
cargo publish|yank|owner|release: {does: publish, operands: text}
cargo login|logout: {does: credentials, operands: text}
rustc|rustfmt|rustdoc|wasm-pack: {does: build, options: {-o: output}}
wasm-pack publish: publish
rustup: {does: add_package, operands: text}
rustup show|which: {operands: text}
rustup toolchain|target|component list: read
# Go.
go: {does: unknown, bare: read, clusters: false, options: {-C: folder, -o -coverprofile -cpuprofile -memprofile: output, -run -bench -skip -tags -ldflags -gcflags -f: text, -exec -toolexec -vettool: unknown}}
go build|test|vet|fmt|generate|list|doc|version|fix|tool|work: build
go clean: {does: build, options: {-modcache: delete_tree}}
go run: {does: build, operands: program}
go env: {operands: text, options: {-w -u: settings}}
go mod: restore
go mod edit: add_package
go get|install: {does: add_package, operands: text}
gofmt|goimports|gofumpt|golangci-lint|staticcheck|golint|govulncheck|gotestsum|gosec|mockgen|sqlc|buf|ginkgo: {does: build, clusters: false}
buf push: publish
# Java, Kotlin and Scala.
mvn|mvnw|gradle|gradlew|sbt|ant|lein|mill: {does: build, operands: task, clusters: false, options: {--tests -pl -x --exclude-task: text, -I --init-script: unknown, --scan: publish}}
mvn|mvnw install: {does: build, operands: task}
mvn|mvnw clean: {does: build, operands: task}
mvn|mvnw clean install: {does: build, operands: task}
mvn|mvnw dependency:get|exec:exec: add_package
java|javac|javap|javadoc|jar|kotlinc|kotlin|scalac|scala|ktlint|scalafmt: {does: build, clusters: false, options: {-d: output_tree}}
# Ruby and PHP.
ruby|php: {does: build, operands: program, options: {-e -r: unknown, -I: path, -S: network}, when: {-v: read}}
bundle|bundler: {does: add_package, bare: restore, operands: text}
bundle|bundler install|check|list|show|info|outdated|lock: {does: restore, operands: text}
bundle|bundler exec: {does: build, operands: command}
bundle|bundler config: {does: settings, operands: text}
gem: {does: add_package, bare: read, operands: text}
gem list|info|which|build|contents: build
gem push|yank: publish
rake|rails|artisan|mix|jekyll: {does: build, operands: task}
rails|artisan runner|r|console|c|dbconsole|tinker: unknown
rails credentials:show|credentials:edit: credentials
rails test|generate|g: build
rspec|rubocop|standardrb|brakeman|cucumber|srb|yard|phpunit|pest|phpstan|psalm|phpcs|php-cs-fixer|pint: {does: build, options: {-e --example --filter: text}}
composer: {does: add_package, bare: read, operands: text}
composer install|dump-autoload|validate|show|outdated: restore
composer test|lint|run|run-script: {does: build, operands: task}
# .NET.
dotnet: {does: unknown, bare: read, clusters: false, options: {-o --output: output_tree, --filter --logger: text}}
dotnet build|test|run|clean|format|watch|pack|publish|msbuild|list|sln|new: build
dotnet restore: restore
dotnet tool restore|list: restore
dotnet add|remove|tool|workload|package: {does: add_package, operands: text}
dotnet new install: add_package
dotnet nuget: {does: publish, operands: text}
dotnet user-secrets: {does: credentials, operands: text}
dotnet ef: {does: build, operands: task}
# C, C++ and others.
make|gmake|just|task|ninja: {does: build, operands: task, options: {-C --directory: folder, -f --file --makefile --justfile: makefile, -E --eval --command --shell: unknown}, when: {-n --dry-run --list: {operands: text}}}
cmake: {does: build, clusters: false, options: {-B: output_tree, -G: text, -t --target: task, --install: system, -E -P: unknown}}
ctest: {does: build, clusters: false, options: {-R -E -L: text}}
meson|bazel|bazelisk|scons|xcodebuild|swift|zig|dart|flutter|stack|cabal|dune: {does: build, operands: task}
bazel|bazelisk build|test|query|run: {does: build, operands: text}
dart|flutter pub add|global: add_package
cc|gcc|g++|c++|clang|clang++|gfortran|nvcc|as|ld: {does: build, clusters: false, options: {-o: output, -I -L -isystem: names, -wrapper: unknown}}
ar|ranlib|clang-format|clang-tidy|cppcheck|gcov|lcov|gcovr|genhtml|autoreconf|autoconf|automake|pkg-config|swiftlint: build
valgrind: {does: build, operands: command}
