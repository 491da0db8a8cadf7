import os
import subprocess
import tempfile
import tomllib
from pathlib import Path

import pytest

from advisor.procedures import ssh
from advisor.procedures.signing import compute_digest
from tests.lab.process import wait_until
from tests.procedures.samples import (
    CommandLine,
    allow_signers,
    generate_key,
    make_clean_record,
    use_git_settings,
    write_record,
)

RECORD = "record.toml"


@pytest.fixture
def checklist(capsys, monkeypatch):
    use_git_settings(monkeypatch)
    write_record(make_clean_record())
    generate_key("operator"), generate_key("reviewer")
    return CommandLine(capsys, "checklist")


@pytest.fixture
def signed_twice(checklist):
    for name in ("operator", "reviewer"):
        assert checklist("sign", RECORD, "--name", name, "--role", name, "--key", name)[0] == 0


def edit_and_reseal(edit):
    """Applies `edit` and recomputes the digest, which needs no key."""
    document = tomllib.loads(Path(RECORD).read_text())
    edit(document)
    document["seal"]["digest"] = compute_digest(document)
    write_record(document)


def test_two_allowed_people_meet_a_gate_of_two_but_not_of_three(checklist, signed_twice):
    allowed = allow_signers("operator", "reviewer")
    code, data = checklist.run_json("verify", RECORD, *allowed, "--require", 2)
    (record,) = data["records"]
    assert (code, record["checked"]) == (0, ["digest", "signatures"])
    assert [signer["principals"] for signer in record["signers"]] == [["operator"], ["reviewer"]]
    assert checklist("verify", RECORD, *allowed, "--require", 3)[0] == 1


def test_without_allowed_signers_no_identity_is_verified(checklist, signed_twice):
    code, text = checklist("verify", RECORD)
    assert (code, "not checked; that takes --allowed-signers" in text) == (0, True)
    assert checklist("verify", RECORD, "--require", 2)[0] == 3


@pytest.mark.parametrize(
    "strip",
    [
        lambda document: document["signatures"].pop(),
        lambda document: document["signatures"].pop(0),
        lambda document: document.pop("signatures"),
        lambda document: document["signatures"][1].pop("signature"),
    ],
)
def test_stripped_signatures_fail_the_gate(checklist, signed_twice, strip):
    edit_and_reseal(strip)
    assert (
        checklist("verify", RECORD, *allow_signers("operator", "reviewer"), "--require", 2)[0] == 1
    )


@pytest.mark.parametrize(
    "edit",
    [
        lambda document: document["plan"].update(workers=9),
        lambda document: document["signatures"][1].update(role="owner"),
        lambda document: document["signatures"][1].update(signature="rubbish"),
    ],
)
def test_a_recomputed_digest_does_not_validate_a_changed_record(checklist, signed_twice, edit):
    edit_and_reseal(edit)
    code, text = checklist("verify", RECORD)
    assert (code, "does not fit this content" in text) == (1, True)


def test_a_key_that_is_not_listed_does_not_count(checklist, signed_twice):
    code, text = checklist("verify", RECORD, *allow_signers("operator"))
    assert (code, "reviewer (reviewer) is not among the allowed" in text) == (1, True)
    assert checklist("verify", RECORD, *allow_signers("operator"), "--require", 2)[0] == 1


def test_one_person_counts_once_under_any_name_and_with_any_key(checklist):
    generate_key("laptop")
    for name, key in (("one", "operator"), ("two", "operator"), ("three", "laptop")):
        checklist("sign", RECORD, "--name", name, "--key", key)
    allowed = allow_signers("operator", "laptop")
    path = Path(allowed[1])
    path.write_text(path.read_text().replace("laptop ", "operator ", 1))
    code, text = checklist("verify", RECORD, *allowed, "--require", 2)
    assert (code, "1 person signed with an allowed key" in text) == (1, True)


def test_signing_under_another_allowed_name_fails(checklist):
    checklist("sign", RECORD, "--name", "reviewer", "--key", "operator")
    code, text = checklist("verify", RECORD, *allow_signers("operator", "reviewer"))
    assert (code, "with someone else's key" in text) == (1, True)


def test_a_name_alone_meets_no_gate(checklist):
    checklist("sign", RECORD, "--name", "operator")
    assert checklist("verify", RECORD, "--require", 1)[0] == 1
    assert checklist("verify", RECORD, *allow_signers("operator"))[0] == 1
    assert checklist("sign", RECORD, "--name", "operator")[0] == 1
    assert checklist("sign", RECORD, "--name", "operator", "--key", "operator")[0] == 0
    assert checklist("verify", RECORD, *allow_signers("operator"))[0] == 0


@pytest.mark.parametrize(
    ("options", "code"),
    [('namespaces="git"', 1), ('namespaces="git,n8n-advisor"', 0), ('valid-before="20200101"', 1)],
)
def test_options_of_allowed_signers_hold(checklist, options, code):
    checklist("sign", RECORD, "--name", "operator", "--key", "operator")
    assert checklist("verify", RECORD, *allow_signers("operator", options=options))[0] == code


def test_allowed_signers_as_windows_saves_them(checklist, signed_twice):
    allowed = allow_signers("operator", "reviewer")
    path = Path(allowed[1])
    path.write_bytes(f"\ufeff{path.read_text()}\n # team".replace("\n", "\r\n").encode())
    _, data = checklist.run_json("verify", RECORD, *allowed)
    assert data["records"][0]["signers"][0]["principals"] == ["operator"]


def test_a_public_key_is_no_list_of_allowed_signers(checklist, signed_twice):
    code, text = checklist("verify", RECORD, "--allowed-signers", "operator.pub")
    assert (code, "operator.pub:1: not an allowed signer" in text) == (2, True)


def test_git_names_the_key_and_the_allowed_signers(checklist, monkeypatch):
    allow_signers("operator")
    settings = (
        '[user]\nsigningKey = operator.pub\n[gpg "ssh"]\nallowedSignersFile = allowed_signers'
    )
    use_git_settings(monkeypatch, settings)
    assert "by name alone" in checklist("sign", RECORD, "--name", "with GPG")[1]
    use_git_settings(monkeypatch, settings + "\n[gpg]\nformat = ssh")
    checklist("sign", RECORD, "--name", "by name", "--no-key")
    assert checklist("verify", RECORD, "--require", 1)[0] == 1
    checklist("sign", RECORD, "--name", "operator")
    assert checklist("verify", RECORD, "--require", 1)[0] == 0


def test_a_key_that_only_the_agent_holds(checklist, monkeypatch):
    public = Path("operator.pub").read_text().strip()
    use_git_settings(monkeypatch, f"[gpg]\nformat = ssh\n[user]\nsigningKey = key::{public}")
    # A socket's path must be short.
    with tempfile.TemporaryDirectory() as directory:
        socket = Path(directory, "agent")
        with subprocess.Popen(
            ["ssh-agent", "-D", "-a", socket], stdout=subprocess.DEVNULL
        ) as agent:
            try:
                wait_until(socket.exists, "the agent")
                monkeypatch.setenv("SSH_AUTH_SOCK", str(socket))
                subprocess.run(["ssh-add", "-q", "operator"], check=True)
                Path("operator").unlink()
                assert checklist("sign", RECORD, "--name", "operator")[0] == 0
            finally:
                agent.terminate()
    assert checklist("verify", RECORD, *allow_signers("operator"))[0] == 0


def test_a_passphrase_is_not_asked_for_where_that_is_forbidden(checklist):
    with pytest.raises(ssh.PassphraseRequiredError):
        ssh.sign_message(b"statement", generate_key("locked", "open sesame"), can_prompt=False)


def test_a_failed_signature_leaves_the_record_unsealed(checklist, monkeypatch):
    before = Path(RECORD).read_bytes()
    assert checklist("sign", RECORD, "--name", "lab", "--key", RECORD)[0] == 2
    monkeypatch.setenv("PATH", os.devnull)
    code, text = checklist("sign", RECORD, "--name", "lab", "--key", "operator")
    assert (code, "cannot run ssh-keygen" in text) == (2, True)
    assert Path(RECORD).read_bytes() == before
