node|nodejs|tsx|ts-node|vite-node|nodemon: {does: build, operands: program, options: {-e --eval -p --print -x --exec: unknown, -r --require --import --loader --env-file: path, --run: task, --test-name-pattern: text}, when: {-v: read, --test: {operands: path}}}
pnpm|yarn|bun:
  does: build
  operands: module
  options: {-C --prefix --dir --cwd: folder, -w --workspace -F --filter --loglevel --reporter: text, -g --location --global: write_outside, --registry: url, --script-shell --node-options --userconfig -e --eval: unknown}
npm: {does: unknown, bare: read, operands: text, options: {-C --prefix: folder, -w --workspace --loglevel --omit --include: text, -g --location --global: write_outside, --registry: url, --script-shell --node-options --userconfig: unknown}}
npm|pnpm|yarn|bun test|t|start|pack|rebuild: {does: build, options: {-t --testNamePattern --grep: text}}
npm|pnpm|yarn|bun init: {does: add_package, bare: build}
npm|pnpm|yarn|bun run|run-script: {does: build, operands: module}
npm|pnpm|yarn|bun install|i|ci|dedupe|prune: {does: restore, operands: add_package}
npm|pnpm|yarn|bun add|a|remove|rm|uninstall|un|update|up|upgrade|link|dlx|create|global|patch|set|env|plugin: {does: add_package, operands: text}
npm|pnpm|yarn|bun ls|list|why|explain|outdated|audit|view|info|show|root|bin|prefix|help|licenses|fund: {operands: text, options: {--fix: add_package}}
npm|pnpm|yarn audit fix: add_package
npm pkg get: {operands: text}
npm|pnpm|yarn|bun publish|unpublish|deprecate|dist-tag|owner|access|version|npm: {does: publish, operands: text}
npm|pnpm|yarn|bun login|logout|adduser|token: {does: credentials, operands: text}
npm|pnpm|yarn|bun config|cache|store: {does: settings, operands: text}
npm|pnpm|yarn config get registry: read
npm|pnpm|yarn|bun exec|x: {does: build, operands: command, options: {-c --call: script, -p --package: add_package}}
yarn workspace: {does: build, operands: [text, subcommand]}
npx|bunx|pnpx: {does: build, operands: command, options: {-c --call: script, -p --package: add_package}}
tsc|vue-tsc|tsgo|svelte-check|eslint|prettier|biome|oxlint|stylelint|standard|xo|knip|madge|depcheck|vite|webpack|rollup|esbuild|tsup|swc|babel|parcel|next|nuxt|nuxi|astro|svelte-kit|remix|gatsby|react-scripts|tailwindcss|postcss|sass|typedoc|storybook|karma|lint-staged|graphql-codegen: build
jest|vitest|mocha|ava|tap|jasmine|cypress|playwright: {does: build, options: {-t --testNamePattern -g --grep: text}}
playwright|cypress install|install-deps: add_package
nyc|c8: {does: build, operands: module}
turbo|nx|lerna|ng|nest|gulp|grunt|prisma|drizzle-kit|knex|changeset|expo: {does: build, operands: task}
deno: {does: unknown, bare: read}
deno test|lint|fmt|check|bench|doc|info|compile|run: build
deno task: {does: build, operands: task}
deno install|cache: {does: restore, operands: add_package}
