import argparse
from pathlib import Path


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("shell", choices=["bash", "zsh", "fish"])
    parser.epilog = 'In ~/.bashrc, for one: eval "$(n8n-advisor completion bash)"'


def run(args: argparse.Namespace) -> int:
    import shtab

    from advisor.cli.main import COMMANDS, build_parser

    parser = build_parser(list(COMMANDS))
    _complete_paths(parser, shtab.FILE)
    print(shtab.complete(parser, args.shell))
    return 0


def _complete_paths(parser: argparse.ArgumentParser, files: object) -> None:
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for command in action.choices.values():
                _complete_paths(command, files)
        elif action.type is Path or action.metavar in ("FILE", "PATH"):
            vars(action)["complete"] = files
