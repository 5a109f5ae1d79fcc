"""No credential in a setting is saved or printed."""

import shlex

import pytest

from driveagent_ros.core.credentials import redact
from driveagent_ros.report import write_report

from support.command import DRIVEAGENT, TOUR, drive, driveagent
from support.faulty_server import faulty_server
from support.reports import copy_of_run, edited

SECRET = "hunter2x"


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("http://ada:{}@gpu:8000/v1", "http://***@gpu:8000/v1"),
        ("git+https://ada:{}@gpu/a@" + "1f" * 20, "git+https://***@gpu/a@" + "1f" * 20),
        ("https://{}@gpu", "https://***@gpu"),
        ("http://ada:a b/{}@gpu", "http://***@gpu"),
        ("ada:{}@gpu:8000", "***@gpu:8000"),
        ("mine:https://ada:{}@gpu", "mine:https://***@gpu"),
        ("http://gpu/v1?key={}&v=2", "http://gpu/v1?***"),
        ("docker run -e HF_TOKEN={} carla", "docker run -e HF_TOKEN=*** carla"),
        ("env DB_PWD={0} SSHPASS={0} PASSPHRASE={0} ssh", "env DB_PWD=*** SSHPASS=*** PASSPHRASE=*** ssh"),
        ("sshpass -p {} ssh gpu", "sshpass -p *** ssh gpu"),
        ("./serve --api-key {} --port 1", "./serve --api-key *** --port 1"),
        ("-p password:='{}'", "-p password:='***'"),
        ('{{"api_key": "{}", "max_tokens": 9}}', '{"api_key": "***", "max_tokens": 9}'),
        ('{{"Authorization": "Bearer {}"}}', '{"Authorization": "***"}'),
    ],
)
def test_each_form_of_a_credential_is_hidden_and_stays_so(text, shown):
    assert redact(text.format(SECRET)) == shown == redact(shown)


@pytest.mark.parametrize(
    "text",
    [
        "http://gpu:8000/v1",
        "a:2000,b:2000",
        "org/model",
        "-r __ns:=/car",
        '{"max_tokens": 9}',
        "token: a word",
        f"pip install 'a[ray] @ git+https://example.org/a.git@{'1f' * 20}'",
        f"pip install 'a[ray] @ git+ssh://git@example.org/a.git@{'1f' * 20}'",
    ],
)
def test_other_text_is_left_alone(text):
    assert redact(text) == text


def test_a_key_in_the_environment_is_hidden_wherever_it_stands(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", SECRET)
    monkeypatch.setenv("PWD", "/home/ada/runs")
    assert redact(f"KeyError: {SECRET} in /home/ada/runs") == "KeyError: *** in /home/ada/runs"


def test_a_run_saves_and_prints_none_and_goes_on_with_a_new_password(tmp_path):
    script = f'echo "$1"; exec {shlex.quote(DRIVEAGENT)} sim --port {{port}}'
    command = shlex.join(["sh", "-c", f"TOKEN={SECRET}2 ; {script}", "sh", f"--password={SECRET}2"])
    with faulty_server() as server:
        flags = TOUR, "--routes", "straight", "--no-traffic", "--max-decisions", 1, "--small-views", "--bag"
        flags += "--model", server.url, "--depth-model", "./absent", "--carla-command", command, "--detector"
        said = drive(tmp_path, *flags, server.url.replace("//", f"//ada:{SECRET}@"))
        assert "already holds 1 of 1" in drive(tmp_path, *flags, server.url.replace("//", "//ada:another@"))
    files = [path for path in tmp_path.rglob("*") if path.is_file()]
    assert SECRET not in said and not [path for path in files if SECRET.encode() in path.read_bytes()]
    assert "--password=***" in (tmp_path / "logs" / "CARLA_server.log").read_text()


def test_a_refusal_does_not_repeat_one():
    done = driveagent("run", "--carla-command", f"./serve --token={SECRET} '")
    assert done.returncode == 2 and "--token=***" in done.stderr and SECRET not in done.stderr


def test_the_report_of_a_run_that_stored_one_does_not_show_it(tmp_path):
    folder = copy_of_run(tmp_path)
    with edited(folder / "run.json") as run:
        run["settings"]["detector"] = f"http://ada:{SECRET}@gpu"
    page = write_report(folder).read_text()
    assert "http://***@gpu" in page and SECRET not in page
