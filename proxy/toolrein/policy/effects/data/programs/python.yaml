python|pypy|py: {does: build, operands: program, options: {-m: module, -c: python, -W -X: text, -i: unknown}, when: {-c: {does: read, operands: path}, -V: read}}
pytest|py.test: {does: build, options: {-k -m -W -p -n --tb --deselect --maxfail: text, --basetemp: removed_tree, --junitxml --junit-xml --log-file --html: output, --pastebin: network}}
unittest|mypy|dmypy|pyright|basedpyright|ty|pyre|flake8|pylint|pyflakes|pycodestyle|pydocstyle|bandit|vulture|radon|lint-imports|deptry|compileall|py_compile|doctest|cProfile|sphinx-build|behave|nose2|cython|pyinstaller|uvicorn|gunicorn|hypercorn|streamlit|fastapi|build|site: build
tox|nox|invoke|inv|poe|mkdocs|flask|maturin|manage.py|django-admin|setup.py: {does: build, operands: task, options: {-e -s: task, -k: text}}
manage.py|django-admin|flask shell|dbshell: unknown
manage.py|django-admin test: build
black|isort|autopep8|yapf|autoflake|pyupgrade|ruff: {does: build, options: {-o --output-file: output, --select --ignore: text}}
coverage: {does: build, options: {--omit --include: text}}
coverage run: {does: build, operands: program, options: {-m: module, --source: path}}
json.tool: {operands: [input, output], options: {--indent: text}}
venv|virtualenv: {does: build, operands: output_tree, options: {--clear: delete_tree, -p --python: text}}
http.server|smtplib|ftplib|urllib.request|webbrowser|xmlrpc.server|pydoc: {does: network, operands: text}
timeit|code|pdb|runpy|asyncio|ipython|jupyter|zipfile|tarfile|trace|pickle|ensurepip: {does: unknown, operands: text}
keyring|netrc: credentials
alembic: build
alembic downgrade: discard
pip: {does: add_package, bare: read, operands: text, options: {-i --extra-index-url -f --find-links --index-url: url, --user --break-system-packages: write_outside, -t --target --prefix --root: output_tree}}
pip list|show|freeze|check|inspect: {operands: text}
pip config: settings
pip install: {does: restore, operands: package, options: {-r --requirement -c --constraint: path, -e --editable: package}}
pip-compile|pip-sync: restore
uv: {does: add_package, bare: read, operands: text, options: {--directory --project: folder, -p --python --extra --group --package: text, --index --default-index --extra-index-url --index-url: url, --env-file: input, --with --with-requirements -U --upgrade-package --upgrade: add_package}}
uv sync|lock|venv|export: restore
uv build|init|format: build
uv tree|version: read
uv python list|find: {operands: text}
uv run: {does: build, operands: command, options: {-m --module: module}}
uv pip: {does: add_package, operands: text, options: {--system: write_outside}}
uv pip list|show|freeze|check|tree: {operands: text}
uv pip install: {does: restore, operands: package, options: {-r --requirement -c: path, -e --editable: package}}
uv pip sync|compile: restore
uvx: {does: add_package, operands: command, options: {--from --with: text}}
poetry|pdm|pipenv|hatch|rye|flit|pixi: {does: add_package, bare: read, operands: text, options: {-C --directory: folder}}
poetry|pdm|pipenv|rye|flit|pixi install|sync|lock: {does: restore, operands: add_package, options: {--with --without --only -E --extras -G: text}}
poetry|pdm|pipenv|hatch|rye|flit|pixi build|check|show|list|graph|test|fmt|lint|export: build
poetry env info|list: read
poetry|pipenv|rye run: {does: build, operands: command}
pdm|hatch|pixi run: {does: build, operands: module}
uv|poetry|pdm|hatch|rye|flit publish: publish
