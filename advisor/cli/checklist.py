"""`n8n-advisor checklist`: export a procedure, or show, sign, verify, compare or reopen records."""

import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from advisor.cli.arguments import add_format, add_quantity, add_record, add_target, parse_target
from advisor.cli.output import emit_report
from advisor.common.errors import InputError
from advisor.common.numbers import declare_count

if TYPE_CHECKING:
    from advisor.reports.document import Report


def configure(parser: ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", metavar="ACTION", required=True)

    def add_action(name: str, handler: Callable[..., Report], summary: str) -> ArgumentParser:
        command = actions.add_parser(name, help=summary, description=summary)
        command.set_defaults(handler=handler)
        file_count = 2 if name == "diff" else "+"
        command.add_argument("files", metavar="FILE", type=Path, nargs=file_count, help="a record")
        add_format(command)
        return command

    summary = "a checklist or runbook with its commands filled in, for approval"
    export = actions.add_parser("export", help=summary, description=summary)
    help_text = "such as cutover, switch or rollback, or a TOML file"
    export.add_argument("procedure", metavar="PROCEDURE", help=help_text)
    add_record(export, "the record whose plan the commands use")
    add_format(export)
    add_target(export)

    add_action("show", _show_record, "a record, with what a reviewer must see first")

    sign = add_action("sign", _sign_record, "seal a finished record, or add a signature to it")
    sign.add_argument("--name", required=True, help="who signs")
    sign.add_argument("--role", default="", help="as what, such as operator or reviewer")
    keys = sign.add_mutually_exclusive_group()
    keys.add_argument("--key", metavar="FILE", help="an SSH key (the one that git signs with)")
    keys.add_argument("--no-key", action="store_true", help="sign by name alone")

    summary = "whether it is unchanged, who agreed, and with TARGET what drifted"
    verify = add_action("verify", _verify_record, summary)
    add = verify.add_argument
    add("--allowed-signers", metavar="FILE", type=Path, help="whose keys count, as in ssh-keygen")
    add_quantity(verify, "--require", declare_count(1, 100), "people who signed with a key")
    add("--drift", action="store_true", help="probe the stack that n8n's variables name")
    add_target(verify)

    add_action("diff", _diff_records, "how the second record differs from the first, in meaning")
    bind = add_action("bind", _bind_record, "declare that a record belongs to TARGET's servers")
    add_target(bind)

    summary = "void the signatures, so that the record can change"
    reopen = add_action("reopen", _reopen_record, summary)
    reopen.add_argument("--name", required=True, help="who reopens it")
    reopen.add_argument("--reason", required=True, help="why")


def run(args: Namespace) -> int:
    if args.action == "export":
        from advisor.actions.export import export_procedure
        from advisor.reports.export import build_export_report

        export = export_procedure(args.procedure, parse_target(args), args.record)
        return emit_report(build_export_report(export), args.format)
    if args.action == "diff":
        return emit_report(_diff_records(*args.files), args.format)
    from advisor.procedures.signing import SignOffError
    from advisor.reports.combined import combine_reports
    from advisor.reports.verification import build_refusal_report

    reports = {}
    for path in dict.fromkeys(args.files):
        try:
            reports[str(path)] = args.handler(path, args)
        except SignOffError as refusal:
            reports[str(path)] = build_refusal_report(str(path), refusal)
    return emit_report(combine_reports(reports), args.format)


def _show_record(path: Path, args: Namespace) -> Report:
    from advisor.procedures.store import read_record
    from advisor.procedures.tracker import get_timestamp
    from advisor.procedures.verification import verify_record
    from advisor.reports.record import build_record_report

    record, document = read_record(path)
    return build_record_report(record, get_timestamp(), verify_record(record, document))


def _sign_record(path: Path, args: Namespace) -> Report:
    from advisor.actions.review import sign_record, verify_file
    from advisor.procedures.ssh import get_git_signing_key, parse_key
    from advisor.procedures.store import RecordFile
    from advisor.reports.verification import build_signing_report

    file, key = RecordFile(path), None
    if args.key is not None and not (key := parse_key(args.key)):
        raise InputError("--key is empty; to sign by name alone, give --no-key")
    if not (key or args.no_key):
        key = get_git_signing_key(path.parent)
    if key and sys.stderr.isatty():
        print(f"Signing with {key}; touch the key if it blinks.", file=sys.stderr)
    sign_record(file, args.name, args.role, key)
    return build_signing_report(str(path), verify_file(path)[1])


def _verify_record(path: Path, args: Namespace) -> Report:
    from advisor.actions.review import verify_file
    from advisor.reports.verification import build_verification_report

    record, verification = verify_file(path, args.allowed_signers, args.require)
    target, drift = parse_target(args), None
    if record and (args.drift or not target.is_empty):
        from advisor.actions.drift import probe_drift

        drift = probe_drift(record, target)
    return build_verification_report(str(path), verification, drift)


def _bind_record(path: Path, args: Namespace) -> Report:
    from advisor.actions.binding import bind_record
    from advisor.reports.document import Item, Report

    identity = bind_record(path, parse_target(args))
    item = Item(f"{path} now belongs to {identity}", "pass", label="bound")
    return Report(str(path), [item], {"identity": identity.model_dump(mode="json")}, "pass")


def _reopen_record(path: Path, args: Namespace) -> Report:
    from advisor.actions.review import reopen_record
    from advisor.procedures.store import RecordFile
    from advisor.reports.verification import build_reopening_report

    file = RecordFile(path)
    reopen_record(file, args.name, args.reason)
    return build_reopening_report(str(path), file.record.voided[-1])


def _diff_records(old: Path, new: Path) -> Report:
    from advisor.procedures.diff import diff_records
    from advisor.procedures.store import read_record
    from advisor.reports.diff import build_diff_report

    changes = diff_records(read_record(old)[0], read_record(new)[0])
    return build_diff_report(str(old), str(new), changes)
