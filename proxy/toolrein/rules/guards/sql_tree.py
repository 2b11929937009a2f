"""Judges one parsed SQL statement: its kinds, its tables and the functions it calls."""

import logging
import re
import threading
from collections.abc import Iterator
from contextvars import ContextVar
from itertools import accumulate

from sqlglot import Dialect, exp
from sqlglot.tokenizer_core import Token, TokenType

from toolrein.rules.guards.sql import COMMENT, Sql, printable
from toolrein.rules.guards.sql_functions import HARMLESS_CALLS

# sqlglot's warnings quote the query. Other users of the library in this process keep theirs.
_parsing = ContextVar("parsing", default=False)
logging.getLogger("sqlglot").addFilter(lambda _record: not _parsing.get())

# sqlglot lists a dialect before it has built it, and a half-built one reads quotes in the wrong way.
_loading = threading.Lock()

# The parser backtracks at each level of these.
_MAX_SQUARE_DEPTH = 4
_SQUARE = {TokenType.L_BRACKET: 1, TokenType.R_BRACKET: -1}

_COMMON_DIALECTS = ("postgres", "mysql", "sqlite")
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
    exp.WithTableHint: "holds a table hint; remove it",
    exp.PropertyEQ: "assigns with :=; select the value instead",
    exp.NextValueFor: "advances a sequence; remove NEXT VALUE FOR",
    exp.Directory: "writes to a directory; remove that clause",
    exp.Command: "holds a clause that cannot be checked; use standard SQL",
}
_PLAIN_NODES = {exp.Literal, exp.Column, exp.Alias, exp.Tuple, exp.EQ}  # common, and no check concerns them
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
    for name in [allowed.dialect] if allowed.dialect else _COMMON_DIALECTS:
        with _loading:
            dialect = Dialect.get_or_raise(name)
        silence = _parsing.set(True)
        try:
            tokens = dialect.tokenize(query)
            # With no dialect named, `quoting_problem` has already looked for comments.
            if allowed.dialect and any(t.comments or t.token_type is TokenType.HINT for t in tokens):
                return COMMENT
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
        parsed = True
        if problem := next(filter(None, _problems(tree, tokens, allowed, name)), None):
            return problem
    kinds = ", ".join(sorted(set(allowed.allow))).upper()
    return None if parsed else f"cannot be parsed as one statement of {kinds}; check its syntax"


def _problems(tree: exp.Expr, tokens: list[Token], allowed: Sql, dialect: str) -> Iterator[str | None]:
    is_query = isinstance(tree, exp.Query | exp.Values)
    yield allowed.kind_problem("select" if is_query else _WRITES.get(type(tree), ""))
    reserved = _STATEMENT_WORDS | _TSQL_WORDS if dialect in ("tsql", "fabric") else _STATEMENT_WORDS
    nodes = list(tree.walk())
    for node in nodes:
        if type(node) in _PLAIN_NODES:
            continue
        yield _REFUSED.get(type(node))
        yield from map(allowed.kind_problem, _kinds(node))
        if isinstance(node, exp.Create | exp.Alter | exp.Drop):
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
    yield _call_problem(nodes, tokens)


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
    if isinstance(table.this, exp.Func):
        return None  # judged with the other calls
    parts = [part.name for part in table.parts]
    if any(re.search(r"[./\\:]", part) for part in parts):
        return "reads a file or an address as a table; name a table"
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


def _call_problem(nodes: list[exp.Expr], tokens: list[Token]) -> str | None:
    """Read calls from the tokens: the tree renames the functions it knows, harmless or not."""
    column_lists = {
        name.meta.get("start")
        for name in nodes
        if isinstance(name, exp.Identifier) and _takes_column_list(name)
    }
    for index, token in enumerate(tokens[:-1]):
        if tokens[index + 1].token_type is not TokenType.L_PAREN or token.start in column_lists:
            continue
        quoted = token.token_type is TokenType.IDENTIFIER
        is_name = quoted or re.search(r"[\w$\x80-\U0010ffff]", token.text)
        if token.token_type is TokenType.STRING or not is_name:
            continue
        name = token.text if quoted else token.text.lower().split()[-1]
        if index > 1 and tokens[index - 1].token_type is TokenType.DOT:
            name = f"{tokens[index - 2].text.lower()}.{name}".removeprefix("pg_catalog.")
        if name not in HARMLESS_CALLS:
            return f"calls {printable(name)}, which is not known to be free of side effects; use common functions"
    return None


def _takes_column_list(name: exp.Identifier) -> bool:
    parent = name.parent
    if isinstance(parent, exp.Table):
        return isinstance(parent.parent, exp.Schema | exp.Index)
    return isinstance(parent, exp.TableAlias | exp.Schema | exp.IndexColumnConstraint)
