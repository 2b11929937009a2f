"""Judges one parsed SQL statement: its kinds, its tables and the functions it calls."""

import logging
import re
import threading
from collections.abc import Iterator
from contextvars import ContextVar
from itertools import accumulate, pairwise

from sqlglot import Dialect, exp
from sqlglot.tokenizer_core import Token, TokenType

from toolrein.rules.guards.sql import Sql, printable
from toolrein.rules.guards.sql_text import COMMENT, is_blank

# sqlglot's warnings quote the query. Other users of the library in this process keep theirs.
_parsing = ContextVar("parsing", default=False)
logging.getLogger("sqlglot").addFilter(lambda _record: not _parsing.get())

# sqlglot lists a dialect before it has built it, and a half-built one reads quotes in the wrong way.
_loading = threading.Lock()

# The parser backtracks at each level of these.
_MAX_SQUARE_DEPTH = 4
_SQUARE = {TokenType.L_BRACKET: 1, TokenType.R_BRACKET: -1}

_COMMON_DIALECTS = ("postgres", "mysql", "sqlite")
_OTHER_DIALECTS = ("duckdb", "tsql", "bigquery", "snowflake")  # tried when no common one parses a query
_HINT_DIALECTS = ("oracle", "spark", "spark2", "databricks", "hive")
_PLAN_HINT = re.compile(
    r"/\*\+(?:\s*(?:(?:no_)?(?:index|parallel|merge)|full|leading|ordered|use_(?:nl|hash|merge)|first_rows"
    r"|all_rows|materialize|broadcast|mapjoin|repartition|coalesce)\b(?:\s*\([\w\s,.]*\))?,?)++\s*\*/",
    re.I,
)
_LOCKLESS_HINTS = {
    "nolock",
    "readuncommitted",
    "readpast",
    "nowait",
    "noexpand",
    "forceseek",
    "forcescan",
    "index",
}
# PostgreSQL reads `x.f` as f(x), and Oracle calls a package's function without brackets.
_CALLED_AS_FIELD = re.compile(
    r"pg_\w+|dblink\w*|lo_(?:import|export|unlink|creat|create|get|close)|setseed|ts_stat|\w+_(?:summarize_new_values"
    r"|clean_pending_list)"
)
_ACTS = re.compile(
    r"sleep|sleepeachrow|file|generateserialid|ai(?:generate|embed|classify|extract|translate)"
)
_ROUND = (TokenType.L_PAREN, TokenType.R_PAREN)
_PACKAGE = re.compile(r"(?:dbms|utl)_\w+", re.I)
_WRITES: dict[type, str] = {
    exp.Insert: "insert",
    exp.Update: "update",
    exp.Delete: "delete",
    exp.Merge: "merge",
    exp.Create: "create",
    exp.Alter: "alter",
    exp.Drop: "drop",
    exp.TruncateTable: "truncate",
}
_REFUSED: dict[type, str] = {
    exp.Into: "stores its result with INTO; remove that clause",
    exp.Lock: "locks rows; remove the FOR UPDATE or FOR SHARE clause",
    exp.NextValueFor: "advances a sequence; remove NEXT VALUE FOR",
    exp.Directory: "writes to a directory; remove that clause",
    exp.Command: "holds a clause that cannot be checked; use standard SQL",
}
_PLAIN_NODES = {exp.Literal, exp.Alias, exp.Tuple}  # common, and no check concerns them
_OBJECTS = {"TABLE", "VIEW", "INDEX", "COLUMN", "CONSTRAINT"}
_PROPERTIES = (
    exp.TemporaryProperty,
    exp.MaterializedProperty,
    exp.LikeProperty,
    exp.CharacterSetProperty,
    exp.CollateProperty,
    exp.SchemaCommentProperty,
    exp.AutoIncrementProperty,
)
# SQL Server needs no semicolon, and the parser takes the next statement's first word for an alias.
_STATEMENT_WORDS = {"delete", "update", "insert", "exec", "execute", "shutdown", "reconfigure", "dbcc"}
_TSQL_WORDS = {"commit", "rollback", "checkpoint", "kill", "use", "begin", "revert", "setuser"}


def statement_problem(query: str, allowed: Sql) -> str | None:
    """The query must parse in the rule's dialect or else a common one, and pass in each one that parses it."""
    parsed = False
    for name in [allowed.dialect] if allowed.dialect else _COMMON_DIALECTS + _OTHER_DIALECTS:
        is_common = allowed.dialect is None and name in _COMMON_DIALECTS
        if parsed and not is_common:
            break
        with _loading:
            dialect = Dialect.get_or_raise(name)
        silence = _parsing.set(True)
        try:
            tokens = dialect.tokenize(query)
            # With no dialect named, `without_comments` has taken out all that is a comment everywhere.
            if allowed.dialect and not _skips_only_comments(query, tokens, name):
                return COMMENT
            if not (allowed.dialect or is_common) and any(token.comments for token in tokens):
                continue
            tokens = [token for token in tokens if token.token_type is not TokenType.HINT]
            while tokens[-1].token_type is TokenType.SEMICOLON:
                tokens.pop()
            if max(accumulate(_SQUARE.get(t.token_type, 0) for t in tokens), default=0) > _MAX_SQUARE_DEPTH:
                return f"nests square brackets more than {_MAX_SQUARE_DEPTH} deep; simplify it"
            trees = dialect.parser().parse(tokens, query)
        except Exception:  # Odd input raises more than SqlglotError, such as RecursionError.
            continue
        finally:
            _parsing.reset(silence)
        if len(trees) > 1:
            return f"holds {len(trees)} statements; send one at a time"
        if not trees or (tree := trees[0]) is None or isinstance(tree, exp.Command):
            continue
        if isinstance(tree, exp.Anonymous) and tree.name.lower() == "values":
            continue  # MySQL's parser takes `VALUES (1)` for a call
        parsed = True
        if problem := next(filter(None, _problems(tree, tokens, allowed, name)), None):
            return problem
    kinds = ", ".join(sorted(set(allowed.allow))).upper()
    return None if parsed else f"cannot be parsed as one statement of {kinds}; check its syntax"


def _skips_only_comments(query: str, tokens: list[Token], dialect: str) -> bool:
    """Whether the engine will skip the same text as the tokenizer, which is lax about comments."""
    end = 0
    for token in tokens:
        if token.token_type is TokenType.HINT:
            hint = _PLAN_HINT.match(query, query.find("/*", end))
            if not hint or dialect not in _HINT_DIALECTS:
                return False
            end = hint.end()
            continue
        if token.start > end and not is_blank(query, end, token.start, dialect):
            return False
        if token.start == end > 0 and query[end - 1 : end + 1] in ("--", "/*"):
            return False  # it took the start of a comment for operators
        end = token.end + 1
    return is_blank(query, end, len(query), dialect)


def _token_problem(tokens: list[Token]) -> str | None:
    has_variable = any(
        token.text.startswith("@") and token.token_type is not TokenType.STRING for token in tokens
    )
    for token, after in pairwise(tokens):
        if token.token_type is TokenType.COLON_EQ and has_variable:
            return "assigns with :=; select the value instead"
        if token.token_type is TokenType.BYTE_STRING and after.token_type is TokenType.STRING:
            return "continues an E'...' string; write it as one"  # its escapes hold in the next part too
    return None


def _field_call(node: exp.Column | exp.Dot) -> str | None:
    """The name of a function that what looks like a field may call."""
    name = node.name.lower()
    if isinstance(node, exp.Column):
        if _PACKAGE.fullmatch(node.table):
            return f"{node.table.lower()}.{name}"
        if not node.table:
            return None
    return name if _CALLED_AS_FIELD.fullmatch(name) else None


def _passed_functions(tokens: list[Token]) -> Iterator[str]:
    """The functions that ClickHouse is handed by name, as in `* APPLY(f)` and `arrayMap(f, a)`."""
    words = [token.text.lower() for token in tokens if token.token_type not in _ROUND]
    for word, name, after in zip(words, words[1:], [*words[2:], ""], strict=False):
        is_applied = word == "apply" and after != "->"
        if is_applied or (word.startswith(("array", "map")) and after == "," and _ACTS.fullmatch(name)):
            yield name


def _problems(tree: exp.Expr, tokens: list[Token], allowed: Sql, dialect: str) -> Iterator[str | None]:
    is_query = isinstance(tree, exp.Query | exp.Values | exp.Pivot)
    yield allowed.kind_problem("select" if is_query else _WRITES.get(type(tree), ""))
    reserved = _STATEMENT_WORDS | _TSQL_WORDS if dialect in ("tsql", "fabric") else _STATEMENT_WORDS
    yield _token_problem(tokens)
    if dialect == "clickhouse":
        yield from map(allowed.call_problem, _passed_functions(tokens))
    nodes = list(tree.walk())
    for node in nodes:
        if type(node) in _PLAIN_NODES:
            continue
        yield _REFUSED.get(type(node))
        yield from map(allowed.kind_problem, _kinds(node))
        if node.args.get("settings"):
            yield "changes settings; remove the SETTINGS clause"
        if isinstance(node, exp.Column | exp.Dot):
            if called := _field_call(node):
                yield allowed.call_problem(called)
        elif isinstance(node, exp.WithTableHint):
            if any(hint.name.lower() not in _LOCKLESS_HINTS for hint in node.expressions):
                yield "holds a table hint that may take locks; remove it"
        elif isinstance(node, exp.EQ):
            if isinstance(node.this, exp.Parameter) and isinstance(node.parent, exp.Select):
                yield "assigns to a variable; select the value instead"
        elif isinstance(node, exp.Create | exp.Alter | exp.Drop):
            if str(node.args.get("kind")).upper() not in _OBJECTS:
                yield "may define only tables, views and indexes"
        elif isinstance(node, exp.Properties):
            if not all(map(_is_plain_property, node.expressions)):
                yield "holds a storage option that cannot be checked; remove it"
        elif isinstance(node, exp.Table):
            yield _table_problem(node, allowed)
        elif isinstance(node, exp.Lateral) and not isinstance(node.this, exp.Func | exp.Query | exp.Dot):
            yield "holds a LATERAL that cannot be checked; give it a subquery or a function"
        elif isinstance(node, exp.Values) and isinstance(node.parent, exp.From | exp.Join):
            # The parser takes the table in `FROM VALUES (1), name` for one more row.
            firsts = (first for row in node.expressions for first in row.expressions[:1])
            if any(isinstance(first, exp.Column) for first in firsts):
                yield "starts a VALUES row with a name; use a subquery"
        elif isinstance(node, exp.In) and (field := node.args.get("field")):  # SQLite's `x IN table`
            if isinstance(field, exp.Column | exp.Literal):
                yield allowed.table_problem([p.name for p in getattr(field, "parts", [field])])
        elif isinstance(node, exp.Identifier) and not node.quoted:
            if node.name.lower() in reserved:
                yield f"uses the keyword {printable(node.name)} as a name; quote it, and send one statement"
            if node.name.lower() == "nextval":
                yield "advances a sequence; remove NEXTVAL"
    yield _call_problem(nodes, tokens, allowed)


def _is_plain_property(node: exp.Expr) -> bool:
    return isinstance(node, _PROPERTIES) or (
        isinstance(node, exp.EngineProperty) and node.name.lower() in ("innodb", "myisam")
    )


def _kinds(node: exp.Expr) -> Iterator[str]:
    """The kinds of write that a node makes, including those that its options imply."""
    if type(node) in _WRITES and not isinstance(node.parent, exp.When):  # MERGE covers its branches
        yield _WRITES[type(node)]
    if isinstance(node, exp.OnConflict) and node.expressions:
        yield "update"
    if isinstance(node, exp.Create) and node.args.get("replace"):
        yield "drop"
    if isinstance(node, exp.Insert) and (
        node.args.get("overwrite") or str(node.args.get("alternative")).upper() == "REPLACE"
    ):
        yield "delete"


def _table_problem(table: exp.Table, allowed: Sql) -> str | None:
    if isinstance(table.this, exp.Anonymous) and table.this.name.lower() == "histogram":
        return "may read a file with histogram(); call it on a column"  # DuckDB's takes any source by name
    if isinstance(table.this, exp.Func):
        return None  # judged with the other calls
    parts = [part.name for part in table.parts]
    if isinstance(table.this, exp.Identifier) and re.fullmatch(r"[\w-]+\.\w+\.\w+", table.name):
        parts = parts if allowed.dialect else [*parts[:-1], *table.name.split(".")]  # BigQuery's `a.b.c`
    if allowed.dialect == "bigquery":  # the parser joins INFORMATION_SCHEMA to its view's name
        parts = ".".join(parts).split(".")
    if problem := allowed.source_problem(parts):
        return problem
    return None if allowed.tables is None or _names_cte(table) else allowed.table_problem(parts)


def _names_cte(table: exp.Table) -> bool:
    """Whether a CTE of this very spelling is in scope. The target of a write is always a real table."""
    if len(table.parts) != 1 or not isinstance(table.this, exp.Identifier):
        return False
    if not isinstance(table.parent, exp.From | exp.Join):
        return False
    child: exp.Expr = table
    while parent := child.parent:
        visible = []
        if isinstance(parent, exp.With) and isinstance(child, exp.CTE):
            recursive = bool(parent.args.get("recursive")) and isinstance(child.this, exp.SetOperation)
            visible = parent.expressions[: (child.index or 0) + recursive]
        elif (clause := parent.args.get("with_")) and clause is not child:
            visible = clause.expressions
        for cte in visible:
            name = cte.args["alias"].this
            if cte.alias == table.name and name.args.get("quoted") == table.this.args.get("quoted"):
                return True
        child = parent
    return False


def _call_problem(nodes: list[exp.Expr], tokens: list[Token], allowed: Sql) -> str | None:
    """Read calls from the tokens: the tree renames the functions it knows, harmless or not."""
    column_lists = {
        name.meta.get("start")
        for name in nodes
        if isinstance(name, exp.Identifier) and _takes_column_list(name)
    }
    for index, token in enumerate(tokens[:-1]):
        if tokens[index + 1].token_type is not TokenType.L_PAREN or token.start in column_lists:
            continue
        quoted = token.token_type in (TokenType.IDENTIFIER, TokenType.STRING)
        if not quoted and (
            token.token_type is TokenType.NUMBER or not re.search(r"[\w$\x80-\U0010ffff]", token.text)
        ):
            continue
        name = token.text if quoted else token.text.lower().split()[-1]
        start = index
        while start > 1 and tokens[start - 1].token_type is TokenType.DOT:
            start -= 2
            name = f"{tokens[start].text.lower()}.{name}"
        if name == "table" and _opens_call(tokens[index + 2 : index + 6]):
            continue  # TABLE(f(...)) is judged by f, whereas TABLE('name') would hide a table
        if name in ("system", "bernoulli") and tokens[index - 1].text.lower().endswith("sample"):
            continue
        if problem := allowed.call_problem(name):
            return problem
    return None


def _opens_call(tokens: list[Token]) -> bool:
    kinds = [token.token_type for token in tokens]
    return kinds[1:2] == [TokenType.L_PAREN] or kinds[1::2] == [TokenType.DOT, TokenType.L_PAREN]


def _takes_column_list(name: exp.Identifier) -> bool:
    parent = name.parent
    if isinstance(parent, exp.Table):
        return isinstance(parent.parent, exp.Schema | exp.Index)
    return isinstance(parent, exp.TableAlias | exp.Schema | exp.IndexColumnConstraint)
