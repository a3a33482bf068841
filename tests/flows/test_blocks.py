# ruff: noqa: F811
import json
from functools import cache
from urllib.parse import quote

import httpx
import pytest
from postgres_server import PASSWORD, database, postgres_server  # noqa: F401
from prefect_server import api, eventually  # noqa: F401
from s3_server import KEY, OPEN_KEY, SECRET, bucket, s3_server  # noqa: F401
from trainer_logs import entries, write_file, write_state

from runlake import flows
from runlake.warehouse.errors import RunlakeError


def saved(value):
    from prefect.blocks.system import Secret

    Secret(value=value).save("keys", overwrite=True)
    return "secret/keys"


@cache
def aws_block():
    """As prefect-aws stores its block."""
    from prefect.blocks.core import Block
    from pydantic import SecretStr

    class AwsCredentials(Block):
        _block_type_name = "AWS Credentials"
        aws_access_key_id: str | None = None
        aws_secret_access_key: SecretStr | None = None
        aws_client_parameters: dict[str, str | None] | None = None
        assume_role_arn: str | None = None

    return AwsCredentials


def saved_aws(**fields):
    aws_block()(**fields).save("keys", overwrite=True)
    return "aws-credentials/keys"


@pytest.fixture
def keys(bucket, src, monkeypatch):
    """Those of a bucket with a good and a broken log, which the environment no longer opens."""
    write_state(src / "good", entries(5))
    write_file(src / "bad" / "trainer_state.json", "{")
    bucket.upload(src, "runs")
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "nobody")
    return {"key": KEY, "secret": SECRET}


def test_each_location_takes_the_keys_of_its_longest_url_and_prefect_keeps_none(api, bucket, keys, lake):
    wrong = {"key": "wrongkey", "secret": "wrongsecret"}
    block = saved({"s3://": wrong, f"{bucket.url}/runs/": keys, f"{bucket.url}/bi": keys})
    write_file(
        lake.path.parent / "runlake.toml",
        f'sources = ["{bucket.url}/runs"]\n[export]\nto = "{bucket.url}/bi"',
    )

    report = flows.ingest_flow(warehouse=lake.path, credentials=block)
    with pytest.raises(RunlakeError, match="access was refused"):
        flows.ingest_flow(f"{bucket.url}/runs2", lake.path, credentials=block)

    assert (report.runs_new, report.files_rejected, report.exported) == (1, 1, True)
    failed = {"flow_run_id": {"any_": [api.flow_runs(lake)[1]["id"]]}}
    eventually(lambda: any("Finished" in log["message"] for log in api.post("logs/filter", logs=failed)))
    stored = api.everything()
    assert [text for text in (KEY, SECRET, quote(SECRET, safe=""), *wrong.values()) if text in stored] == []


@pytest.mark.parametrize(("options", "schema"), [("", "runlake"), ("?schema=bi&sslmode=disable", "bi")])
def test_the_password_of_a_database(api, database, src, lake, options, schema):
    write_state(src / "run", entries(5))
    block = saved({database.public_url: {"password": PASSWORD}})

    flows.ingest_flow(src, lake.path, export=database.public_url + options, credentials=block)
    with pytest.raises(RunlakeError, match="no source, warehouse or export is there"):
        flows.ingest_flow(src, lake.path, export=f"{database.public_url}?host=localhost", credentials=block)

    assert database.value(f"select name from {schema}.runs") == "run"
    assert [text for text in (PASSWORD, quote(PASSWORD, safe="")) if text in api.everything()] == []


def test_an_aws_block(api, bucket, keys, lake):
    parameters = {"endpoint_url": bucket.endpoint, "api_version": None}
    block = saved_aws(
        aws_access_key_id=OPEN_KEY, aws_secret_access_key=SECRET, aws_client_parameters=parameters
    )
    assert flows.ingest_flow(f"{bucket.url}/runs", lake.path, credentials=block).runs_new == 1

    with pytest.raises(RunlakeError, match="cannot assume the role"):
        flows.ingest_flow(f"{bucket.url}/runs", lake.path, credentials=saved_aws(assume_role_arn="arn:role"))


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ("hunter2", "must hold JSON"),
        ({"key": "hunter2"}, "must hold JSON"),
        (json.dumps({"s3://me:hunter2@other": {"key": "hunter2"}}), "is for s3://other, but no source"),
    ],
)
def test_a_mistaken_block_is_named_but_not_shown(api, src, lake, value, message):
    with pytest.raises(RunlakeError, match=message) as caught:
        flows.ingest_flow(src, lake.path, credentials=saved(value))
    assert "hunter2" not in str(caught.value)


def test_a_block_that_cannot_be_read_is_a_failed_attempt(api, src, lake, monkeypatch):
    def refuse(*_):
        httpx.Response(403, request=httpx.Request("GET", api.url)).raise_for_status()

    write_state(src / "run", entries(5))
    lake.ingest(src)
    with pytest.raises(RunlakeError, match="Prefect has no block secret/none"):
        flows.ingest_flow(src, lake.path, credentials="secret/none")
    monkeypatch.setattr("prefect.client.orchestration.SyncPrefectClient.read_block_document_by_name", refuse)
    with pytest.raises(RunlakeError, match=r"Cannot read the block secret/none\..* 403 Forbidden"):
        flows.ingest_flow(src, lake.path, credentials="secret/none")
    assert lake.warehouse.attempts()["outcome"].to_list() == ["failed", "failed", "loaded"]


def test_a_key_in_place_of_a_block_is_neither_shown_nor_stored(src, lake):
    result = lake.cli("schedule", src, "--every", "1m", "--credentials", "KEY:hunter2")
    assert result.exit_code == 1 and "secret/NAME" in result.stderr and "hunter2" not in result.output
    for given in ("KEY:hunter2", {"secret": "hunter2"}):
        assert "hunter2" not in str(flows.ingest_flow.serialize_parameters({"credentials": given}))
    assert flows.ingest_flow.serialize_parameters({"credentials": "secret/a"}) == {"credentials": "secret/a"}
