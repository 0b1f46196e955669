"""Each command explains itself, and shells complete it."""

import re
import subprocess

from harness.places import ROOT


def commands(rocspan):
    listed = rocspan("--help").stdout.split("Commands:\n")[1].split("\n\n")[0]
    return [name for name in re.findall(r"(?m)^  (\w+)", listed) if name != "help"]


def test_every_command_has_examples_whose_options_exist(rocspan):
    assert len(commands(rocspan)) >= 5
    for command in commands(rocspan):
        options, examples = re.split(r"\nExamples?:\n", rocspan(command, "--help").stdout)
        lines = re.findall(rf"rocspan {command}\b(.*)", examples.split("\n\n")[0])
        assert lines, command
        for line in lines:
            ours = re.sub(r"\$\(.*?\)", "", line.split(" -- ")[0])
            for option in re.findall(r" (--?[a-z][\w-]*)", ours):
                assert re.search(rf" {option}\b", options), f"{command} {option}"


def test_bash_completes_commands_and_options(rocspan):
    script = rocspan("completions", "bash").stdout

    def completed(*words):
        state = f"COMP_WORDS=({' '.join(words)}); COMP_CWORD={len(words) - 1}"
        ask = f'{state}; _rocspan rocspan {words[-1]} {words[-2]}; echo "${{COMPREPLY[@]}}"'
        return subprocess.check_output(["bash"], input=script + ask, text=True).split()

    assert completed("rocspan", "su") == ["summary"]
    assert completed("rocspan", "summary", "--ba") == ["--baseline"]


def test_no_heading_stands_twice(rocspan):
    for command in [[], *([name] for name in commands(rocspan))]:
        headings = re.findall(r"(?m)^\S.*:$", rocspan(*command, "--help").stdout)
        assert len(headings) == len(set(headings)), command


def test_only_live_commands_have_a_span_budget(rocspan):
    offering = {it for it in commands(rocspan) if "--otlp-budget" in rocspan(it, "--help").stdout}
    assert offering == {"run", "attach", "agent"}


def test_the_manual_lists_every_variable_that_is_recorded():
    source = (ROOT / "collector/wire/src/records.rs").read_text()
    names = re.findall(r'"(\w+)"', re.search(r"PUBLIC_VARIABLES: .*?= \[(.*?)\];", source, re.S)[1])
    table = (ROOT / "docs/live.md").read_text().split("only these are:")[1].split("\n\n")[1]
    assert sorted(re.findall(r"`(\w+)`", table)) == sorted(names)
