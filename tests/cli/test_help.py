"""The help is the reference for the options, so it must be complete and its examples must parse."""

import re
import shlex

import click
import pytest

from learnbounds.cli.main import main
from learnbounds.tables.options import ReadingOptions

COMMANDS = {name: main.get_command(None, name) for name in main.list_commands(None)}


@pytest.mark.parametrize("name", COMMANDS)
def test_the_command_and_each_option_are_explained_in_sentences(name):
    command = COMMANDS[name]
    options = [parameter for parameter in command.params if isinstance(parameter, click.Option)]
    for text in [command.short_help, *(option.help for option in options)]:
        assert re.fullmatch(r"[A-Z].*\.", text)


def test_the_examples_parse():
    text = "\n".join(command.help for command in COMMANDS.values()).replace("\\\n", " ")
    examples = re.findall(r"(?m)^ +learnbounds (.*)", text)
    assert len(examples) >= 8
    for example in examples:
        name, *arguments = shlex.split(example)
        COMMANDS[name].make_context(name, arguments)


@pytest.mark.parametrize("name", ["select", "predict", "plan"])
def test_every_option_of_reading_has_a_flag(name):
    assert set(ReadingOptions.model_fields) <= {option.name for option in COMMANDS[name].params}
