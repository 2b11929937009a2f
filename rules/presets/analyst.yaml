# A data analyst. Queries that only read run, and those that write are refused. Code, exports and all
# other tools wait for a person. The names are common ones: change them to your tools' own.
# Give the agent a read-only database account as well.

upstreams:           # The client's own key is forwarded, unless you add `api_key_env: VARIABLE`.
  openai: {url: "https://api.openai.com/v1"}
  anthropic: {url: "https://api.anthropic.com"}
  gemini: {url: "https://generativelanguage.googleapis.com"}

defaults:
  max_risk: high
  unlisted: high     # A tool that is not rated below asks each time.
  mark_empty: true   # Say that there were no rows, so that the model does not invent some.

approvals: {hold: 1m, expires: 24h}

# Queries are read as PostgreSQL, MySQL and SQLite. To name your engine, tables or own functions:
#   sql: {allow: [select], dialect: snowflake, tables: ["analytics.*"], functions: [my_rate]}
x-read-only: &read-only {sql: read_only, required: true}

tools:
  "*": {secrets: deny, max_result: 30000}      # A huge result is cut before the model reads it.

  # Tools that take the statement as `sql`. If yours calls it something else, its calls are refused.
  run_sql: &takes-sql {risk: medium, tags: [sql], retry: 2, args: {sql: *read-only}}
  execute_sql: *takes-sql
  db_query: *takes-sql
  query: *takes-sql

  # Tools that take it as `query`.
  run_query: &takes-query {risk: medium, tags: [sql], retry: 2, args: {query: *read-only}}
  read_query: *takes-query
  sql_db_query: *takes-query

  # Looking at the schema, and drawing.
  list_databases: &harmless {risk: low}
  list_schemas: *harmless
  list_tables: *harmless
  describe_table: *harmless
  get_schema: *harmless
  sql_db_list_tables: *harmless
  sql_db_schema: *harmless
  sql_db_query_checker: *harmless
  create_chart: *harmless

  # Code and exports can do what the SQL guard refuses. Lower them if they run in a sandbox.
  "*python*": {risk: high}
  "export_*": {risk: high, once: true}

  # Tools that exist to change data.
  "write_query*": &never {deny: true}
  "create_table*": *never
  "alter_*": *never
  "insert_*": *never
  "update_*": *never
  "*delete*": *never
  "drop_*": *never
  "truncate*": *never
  "*migration*": *never
  "*shell*": *never
  "*bash": *never

loops: {repeats: 3, steps: 50}       # identical calls in a row; model turns since the user spoke
limits:
  - {per: session, tools: ["tag:sql"], calls: 200}
  - {per: all, tools: ["tag:sql"], calls: 120/minute}    # spares the database
  - {per: session, usd: 10}
  - {per: all, usd: 100/day, warn_at: 0.8}

# Dollars per million tokens for models that we do not know, so that none counts as free.
prices:
  "*": {input: 5, output: 15}
