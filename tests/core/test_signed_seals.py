"""Seals that an outsider can check, on the real ssh-keygen."""

import gzip
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import hansard
from tests.core.tampering import edit, ids, kinds, record, replaced
from tests.support.logs import cli


def make_key(folder, name):
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / name], check=True)
    (folder / f"{name}.signers").write_text(f"{name}@corp.example {(folder / f'{name}.pub').read_text()}")
    return folder / name


@pytest.fixture
def sealed(tmp_path, monkeypatch):
    """A keyed session under `root`, whose seal is signed by ops."""
    monkeypatch.chdir(tmp_path)
    sess = record("root", key="secret")
    hansard.write_seal(hansard.seal("root", key="secret"), "seal.json", sign=make_key(tmp_path, "ops"))
    return sess


def verify(seal="seal.json", signers="ops.signers"):
    return hansard.verify("root", seal=seal, signers=signers)


def test_the_manual_page_runs(tmp_path):
    page = (Path(__file__).parents[2] / "docs/compliance.md").read_text()
    subprocess.run([sys.executable, "-c", re.search(r"```python\n(.*?)```", page, re.S)[1]], cwd=tmp_path, check=True)
    printed = {}
    for command in "".join(re.findall(r"```sh\n(.*?)```", page, re.S)).splitlines():
        done = subprocess.run(command, shell=True, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, (command, done.stdout, done.stderr)
        printed[" ".join(command.split()[:5])] = done.stdout
    assert 'Good "hansard" signature for ops@corp.example' in printed["ssh-keygen -Y verify -f allowed_signers"]
    assert "Intact" in printed["hansard verify handover --seal handover/seal.json"]
    assert "lee erased the content of" in printed["hansard verify sessions --seal handover/seal.json"]
    assert "without it" not in printed["hansard verify sessions --seal handover/seal-2.json"]


def test_a_signed_seal_verifies_a_keyed_log_without_its_key(sealed):
    assert (verify().status, verify().signed_by) == ("intact", ("ops@corp.example",))
    assert kinds(verify(signers=None).caveats) == ["no_key", "signature"]
    edit(sealed.path, lambda lines: replaced(lines, b"priya", b"sam"))
    assert kinds(verify().problems) == ["seal"]


def test_it_outlasts_appends_corrections_compression_and_erasure(sealed):
    hansard.correct("root", ids(sealed.path)["message"], "text", "x", user_id="lee", reason="typo", key="secret")
    record("root", key="secret")
    Path(f"{sealed.path}.gz").write_bytes(gzip.compress(sealed.path.read_bytes()))
    sealed.path.unlink()
    hansard.erase("root", user="priya", by="lee", reason="asked", apply=True, key="secret")
    result = verify()
    assert (result.ok, result.sealed_lines, result.corrections_since_seal) == (True, 7, 1)
    assert sorted(kinds(result.caveats)) == ["erased", "no_key", "no_key", "no_key"]  # for the three newer segments


def test_a_new_signed_seal_vouches_for_the_erasures_before_it_only(sealed):
    def doubted(**options):
        return [each.text.endswith("this record") for each in verify(**options).caveats if each.kind == "erased"]

    hansard.erase("root", event=ids(sealed.path)["message"], by="lee", reason="asked", apply=True, key="secret")
    assert doubted() == [True]
    hansard.write_seal(hansard.seal("root", key="secret"), "seal.json", sign="ops")
    hansard.erase("root", user="priya", by="lee", reason="asked", apply=True, key="secret")
    assert (sorted(doubted()), doubted(signers=None)) == ([False, True], [True, True])


@pytest.mark.parametrize(
    "forge",
    [
        lambda tmp: Path("seal.json").write_text(
            Path("seal.json").read_text().replace('"created": "2', '"created": "1')
        ),
        lambda tmp: Path("seal.json.sig").unlink(),
        lambda tmp: Path("seal.json.sig").write_text("junk"),
        lambda tmp: hansard.write_seal(hansard.seal("root"), "seal.json", sign=make_key(tmp, "intruder")),
        lambda tmp: (
            Path("seal.json.sig").unlink()
            or subprocess.run(["ssh-keygen", "-q", "-Y", "sign", "-f", "ops", "-n", "git", "seal.json"], check=True)
        ),
    ],
    ids=["edited", "unsigned", "garbled", "another key", "another namespace"],
)
def test_a_seal_that_no_allowed_signer_signed_fails(sealed, tmp_path, forge):
    forge(tmp_path)
    assert (kinds(verify().problems), verify().signed_by) == (["signature"], ())
    done = cli("verify", "root", "--seal", "seal.json", "--signers", "ops.signers")
    assert (done.returncode, "problem: seal.json: it" in done.stdout) == (1, True)


def test_files_that_came_by_way_of_windows_still_verify(sealed):
    for path in map(Path, ("seal.json", "seal.json.sig", "ops.signers")):
        path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n") + b"\r\n")
    assert verify().intact


def test_a_key_in_an_agent_signs(sealed, tmp_path):
    script = f"ssh-add -q ops && rm ops && {sys.executable} -m hansard seal root -o seal.json --sign ops.pub"
    subprocess.run(["ssh-agent", "sh", "-c", script], check=True)
    assert verify().intact


@pytest.mark.parametrize(
    ("arguments", "says"),
    [
        ("seal root --sign ops", "with -o"),
        ("seal root -o new.json --sign absent", "cannot sign with absent"),
        ("seal root -o seal.json --previous seal.json", "must be kept"),
        ("verify root --signers ops.signers", "give that seal"),
        ("verify root --seal seal.json --signers ops.pub", "needs a name"),
    ],
)
def test_wrong_usage_says_why_and_writes_nothing(sealed, arguments, says):
    before = {path: path.read_bytes() for path in Path().iterdir() if path.is_file()}
    done = cli(*arguments.split())
    assert (done.returncode, says in done.stderr) == (2, True)
    assert {path: path.read_bytes() for path in Path().iterdir() if path.is_file()} == before


def test_without_openssh_the_error_names_it(sealed):
    done = cli("verify", "root", "--seal", "seal.json", "--signers", "ops.signers", env=os.environ | {"PATH": ""})
    assert (done.returncode, "ssh-keygen" in done.stderr) == (2, True)


def test_a_missing_seal_shows(sealed):
    for name, previous in (("2.json", "seal.json"), ("3.json", "2.json")):
        hansard.write_seal(hansard.seal("root", previous=previous), name, sign="ops")
    assert verify("3.json").intact
    assert verify(["3.json", "seal.json", "2.json"]).intact
    Path("2.json").unlink()
    assert kinds(verify("3.json").problems) == ["missing_seal"]
    Path("seal.json").unlink()
    assert (verify("3.json").ok, kinds(verify("3.json").caveats)) == (True, ["earlier_seal"])


def test_a_new_seal_does_not_paper_over_a_change(sealed):
    edit(sealed.path, lambda lines: lines[:3])
    with pytest.raises(hansard.CorruptLogError, match="previous seal"):
        hansard.seal("root", previous="seal.json", key="secret")
    hansard.write_seal(hansard.seal("root", previous="seal.json", force=True), "2.json", sign="ops")
    assert kinds(verify(["2.json", "seal.json"]).problems) == ["seal"]
