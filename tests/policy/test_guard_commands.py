import pytest

from toolrein.rules.guards.commands import MAX_COMMAND_CHARS, commands_problem

ALLOWED = ("ls", "cat", "echo", "git status")

# A harmless command beside its harmful look-alike. None of them is ever run.
PAIRS = [
    ("git 'status' -s", "git statusx"),
    ("ls -la | cat && echo ok; ls &", "ls | cat && rm x"),
    ("ls\nls", "ls\nrm x"),
    ("echo 'a; $(rm x)'", 'echo "a $(rm x)"'),
    ('echo "a $(ls) $HOME b$"', "echo `rm x`"),
    ("echo `ls`", r"echo `echo \`rm x\``"),
    (r'echo "\$(rm x)"', 'echo "$\\\n(rm x)"'),
    ("cat <(ls)", "cat <(rm x)"),
    ("echo ${A:-b} ${#A}", "echo ${A:-`rm x`}"),
    ("echo ${A%.txt}", "echo ${A@P}"),
    ("echo $((1 + 2))", "echo $((a))"),
    ("cat <<'EOF'\n$(rm x)\nEOF", "cat <<EOF\n`rm x`\nEOF"),
    ("cat <<EOF\nhi $USER\nEOF\nls", "cat <<EOF\n  $(rm x)\nEOF"),
    ("echo \"$(cat <<'EOF'\nfix (a)\nEOF\n)\"", "cat <<'EOF' >x\na\nEOF"),
    ("cat <<< hi", "cat <<< $(rm x)"),
    ("echo PATH=.", "PATH=. ls"),
    ("for f in *.py; do cat $f; done", "for PATH in .; do ls; done"),
    ("{ ls; }; (ls)", "ls() { echo; }; ls"),
    ("if ls; then echo a; else echo b; fi", "export LD_PRELOAD=x; ls"),
    ("ls {a,b}.txt ~/x*", "{ls,x}"),
    ("ls $A", "$A"),
    ("ls l?", "l?"),
    ("ls ./ls", "./ls"),
    ("git \\\n  status", "ls\\\nblk"),
    ("ls && \\\n ls", "ls\n\\\nrm x"),
    ("ls # ; rm x", "ls \\ # ; rm x"),
    ("echo a#b", "echo a#b; rm x"),
    ("ls\n", "ls\r#; rm x"),
    ("ls >/dev/null 2>&1", "ls >/dev/null2"),
    ("echo '>' a >&2", "echo a >&x"),
    ("ls &>/dev/null", "ls &>/dev/null rm x"),
    ("ls 2> /dev/null | cat", "echo {PATH}>/dev/null"),
    ("cat < a.txt", "cat < /dev/tcp/example.invalid/80"),
    (r"echo $'a\n' 你好 a\ b", r"echo $'\'; rm x; echo \''"),
    (["git", "status", "; rm x"], ["git", "push"]),
    (["ls"], ["ls; rm x"]),
    (["bash", "-lc", "ls | cat"], ["bash", "-lc", "ls; rm x"]),
    (["/bin/sh", "-c", "ls"], ["./sh", "-c", "ls"]),
]


@pytest.mark.parametrize(("harmless", "harmful"), PAIRS)
def test_look_alikes_are_told_apart(harmless, harmful):
    assert commands_problem(harmless, ALLOWED) is None
    assert commands_problem(harmful, ALLOWED)


def test_bad_input_fails():
    deep = "echo " + "$(echo " * 900 + ")" * 900
    for value in (None, 1, [], ["ls", 1], ["ls", "\0"], "", "# a", "ls '", "ls \ud800", deep):
        assert commands_problem(value, ALLOWED)
    assert "longer" in commands_problem("ls " + "a" * MAX_COMMAND_CHARS, ALLOWED)


def test_the_reason_names_the_program_and_the_choices_but_no_arguments():
    assert commands_problem("git push private", ("git status",)) == (
        "may not run `git` with these arguments; start each command with one of: git status"
    )
