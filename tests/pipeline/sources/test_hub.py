import json
import pickle
import signal
import subprocess
import time
from collections import Counter

import pytest
from huggingface_hub import HfFileSystem
from lakes import EXAMPLES, RUNLAKE
from made_up_credentials import files_holding
from mock_hub import FIRST_COMMIT_AT, TOKEN, Quota, Refusal, hub  # noqa: F401
from trainer_logs import entries, state_text, write_state

from runlake.pipeline.sources import hub_limits
from runlake.pipeline.sources.choice import storage_for
from runlake.pipeline.sources.files import DOWNLOADS
from runlake.warehouse.errors import RunlakeError

pytestmark = pytest.mark.slow

# ruff: noqa: F811

POINTS = "select name, split, dataset, metric, step, value from metrics join runs using (run_id) order by all"
STEPS = "select name, max(step) from metrics join runs using (run_id) group by all order by all"
AN_HOUR = 3600


def states(names, steps=3, folder=""):
    return {f"{folder}{name}/trainer_state.json": state_text(entries(steps, name)).encode() for name in names}


def opened(url):
    storage = storage_for(url)
    storage.resolve(url)
    return storage


def test_a_repository_gives_the_same_rows_as_a_disk(hub, lake, examples_lake):
    hub.upload("models/lab/runs", EXAMPLES)
    assert lake.ingest("hf://lab/runs").rejected == []
    assert lake.rows(POINTS) == examples_lake.rows(POINTS)
    params = "select name, param, value_text from params join runs using (run_id) order by all"
    assert lake.rows(params) == examples_lake.rows(params)
    assert hub.paths("cdn")


def test_both_spellings_of_a_model_are_one_source(hub, lake):
    hub.commit("models/lab/sft", states("ab"))
    assert lake.ingest("hf://models/lab/sft/").runs_new == 2
    assert lake.column("select path from runs order by all") == ["hf://lab/sft/a", "hf://lab/sft/b"]
    report = lake.ingest("hf://lab/sft", "hf://models/lab/sft")
    assert (report.runs_unchanged, report.snapshot) == (2, None)


@pytest.mark.parametrize(
    ("repository", "branch", "url"),
    [
        ("models/lab/x", "main", "hf://lab/x"),
        ("datasets/lab/x", "main", "hf://datasets/lab/x@main"),
        ("spaces/lab/x", "v1", "hf://spaces/lab/x@v1"),
        ("models/lab/x", "refs/pr/3", "hf://lab/x@refs/pr/3"),
        ("models/lab/x", "try/lr", "hf://lab/x@try%2Flr"),
        ("buckets/lab/x", "main", "hf://buckets/lab/x"),
    ],
)
def test_files_are_those_that_the_hubs_own_file_system_sees(hub, repository, branch, url):
    """Warehouses hold its paths, times and signatures. This also holds the mock to the real client."""
    folder = "runs/lr=1e-3, é+%20 [a]#"
    hub.commit(repository, {"README.md": b"main"})
    hub.commit(repository, {f"{folder}/a.log": b"first", "runs2/c.log": b"beside"}, branch)
    hub.commit(repository, {f"{folder}/b.bin": b"second"}, branch)
    system = HfFileSystem(expand_info=True, skip_instance_cache=True)
    theirs = system.find(f"{url}/runs", detail=True)
    storage = opened(f"{url}/runs")
    assert storage.list(f"{url}/runs") == ([], [folder.removeprefix("runs/")], {})
    assert storage.list(url)[1] == ["runs", "runs2"]
    assert len(theirs) == 2
    for key, info in theirs.items():
        file = storage.describe(f"hf://{key}")
        assert file.signature == f"{info['size']}:{info.get('blob_id') or info['xet_hash']}"
        assert file.modified == (info.get("mtime") or info["last_commit"].date).timestamp()
        assert file.read() == system.cat_file(key)


def test_a_named_file_comes_with_its_neighbours(hub, lake):
    hub.commit("models/lab/sft", states("ab") | {"a/args.json": b'{"seed": 7}'})
    assert lake.ingest("hf://models/lab/sft/a/trainer_state.json").runs_new == 1
    assert lake.value("select value_number from params where param = 'seed'") == 7


def test_a_renamed_repository_is_followed(hub, lake):
    hub.commit("models/lab/new", states("a", folder="runs/"))
    hub.renamed["models/lab/old"] = "lab/new"
    assert lake.ingest("hf://lab/old/runs").runs_new == 1


def test_a_load_lists_once_and_downloads_what_changed(hub, lake):
    weights = {f"m/model-{n}.safetensors": b"w" for n in range(110)}
    hub.commit("models/lab/sft", states("amz") | weights)

    def load():
        hub.requests.clear()
        report = lake.ingest("hf://lab/sft")
        assert len(hub.paths("api")) == 2 + 3  # three pages
        return report, sorted(path.split("/")[-2] for path in hub.paths("resolvers"))

    assert load()[1] == ["a", "m", "z"]
    hub.commit("models/lab/sft", {"m/model-0.safetensors": b"other"})
    report, read = load()
    assert (report.runs_unchanged, report.snapshot, read) == (3, None, [])
    hub.commit("models/lab/sft", states("z", 5) | {"a/trainer_state.json": None})
    report, read = load()
    assert (report.runs_updated, read) == (1, ["z"])
    assert lake.column("select name from runs where not source_present") == ["a"]


def test_workers_make_no_api_call_for_a_file_or_its_neighbours(hub, lake):
    # Large enough to be shared out. DVCLive's reader lists each run's folders.
    files = {path: data + b" " * 13 * 1024**2 for path, data in states("az").items()}
    for n in range(20):
        files[f"m{n}/dvclive/metrics.json"] = json.dumps({"step": 1, "loss": n}).encode()
        files[f"m{n}/dvclive/plots/metrics/loss.tsv"] = f"step\tloss\n0\t{n}.5\n1\t{n}\n".encode()
    hub.commit("datasets/lab/logs", files)
    hub.private.add("datasets/lab/logs")
    url = f"hf://{TOKEN}@datasets/lab/logs"
    done = subprocess.run([*RUNLAKE, "ingest", url, "-w", lake.path, "--jobs", "2"], capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")
    assert lake.value("select count(*) from metrics where metric = 'loss'") == 2 * 3 + 20 * 2
    of_workers = [path for path in hub.paths("api") if "expand=false" in path]
    assert 1 <= len(of_workers) <= 2
    assert len(hub.paths("api")) - len(of_workers) == 2 + 3


def test_a_commit_during_a_load_is_left_to_the_next(hub, lake):
    hub.commit("models/lab/sft", states("ab") | {f"a/{n}.safetensors": b"w" for n in range(60)})

    def push(kind, path):
        if "cursor" in path:
            hub.before = lambda kind, path: None
            hub.commit("models/lab/sft", states("a", 9) | {"b/trainer_state.json": None})

    hub.before = push
    assert lake.ingest("hf://lab/sft").rejected == []
    assert lake.rows(STEPS) == [("a", 3), ("b", 3)]
    lake.ingest("hf://lab/sft")
    assert lake.rows(STEPS) == [("a", 9), ("b", 3)]


def test_a_worker_reads_the_commit_that_was_listed(hub):
    hub.commit("models/lab/sft", {"a/train.log": b"resolved"})
    storage = opened("hf://lab/sft")
    hub.commit("models/lab/sft", {"a/train.log": b"listed"})
    sent = pickle.dumps(storage.describe("hf://lab/sft/a/train.log"))
    hub.commit("models/lab/sft", {"a/train.log": b"later", "a/other.log": b""})
    file = pickle.loads(sent)
    assert (file.read(), file.modified) == (b"listed", FIRST_COMMIT_AT + AN_HOUR)
    assert file.storage.list(file.folder)[0] == ["train.log"]


@pytest.mark.parametrize("honours_ranges", [True, False])
@pytest.mark.parametrize("name", ["a.log", "a.bin"])
def test_a_file_can_be_read_in_pieces(hub, name, honours_ranges):
    data = bytes(range(251)) * 1000
    hub.commit("models/lab/x", {name: data})
    hub.honours_ranges = honours_ranges
    with opened("hf://lab/x").open(f"hf://lab/x/{name}") as file:
        assert file.read(5) + file.read(40_000) + file.read() == data
        file.seek(-10, 2)
        assert (file.read(100), file.read()) == (data[-10:], b"")
    assert bool([one for one in hub.requests if one[2] == 206]) == honours_ranges


@pytest.mark.parametrize(
    "form", ["hf://{}@lab/sft", "hf://me:{}@models/lab/sft", "hf://lab/sft?token={}", None]
)
def test_a_token_is_used_but_neither_stored_nor_shown(hub, lake, monkeypatch, form):
    hub.commit("models/lab/sft", states("a") | {"b/trainer_state.json": b"{", "a/training_args.bin": b"x"})
    hub.private.add("models/lab/sft")
    shown = ""
    for token, code in ((TOKEN, 0), (TOKEN + "x", 1), (TOKEN + "\x7f", 1)):
        monkeypatch.setenv("HF_TOKEN", "hf_other" if form else token)
        result = lake.cli("ingest", (form or "hf://lab/sft").format(token))
        assert result.exit_code == code, result.output
        assert ("access was refused" in result.stderr) == bool(code)
        shown += result.output
    assert lake.value("select path from runs") == "hf://lab/sft/a"
    assert TOKEN not in shown
    assert files_holding(lake.path, TOKEN) == []
    assert {login for kind, _, _, login in hub.requests if kind == "cdn"} == {None}


@pytest.mark.parametrize(
    ("url", "message"),
    [
        ("hf://lab/none", "hf://lab/none is private, or does not exist.*HF_TOKEN"),
        ("hf://datasets/lab/sft/a", "hf://datasets/lab/sft is private, or does not exist"),
        ("hf://lab/sft@v9", "has no such revision"),
        ("hf://lab/sft/none", "has no such path"),
        ("hf://lab/empty", "holds no object"),
        ("hf://datasets/lab/a b", "names no repository"),
        ("hf://lab/sft@", "names no repository"),
        ("hf://lab/sft/../empty", "names no repository"),
        ("hf://buckets/lab/x@v1", "has no revisions"),
    ],
)
def test_a_wrong_url_is_explained(hub, lake, url, message):
    hub.commit("models/lab/sft", states("a"))
    hub.commit("models/lab/empty", {})
    with pytest.raises(RunlakeError, match=message):
        lake.ingest(url)


def test_the_files_of_a_gated_repository_are_read_once_it_is_open(hub, lake):
    hub.commit("models/lab/sft", states("a"))
    hub.gated.add("models/lab/sft")
    assert "is gated" in lake.ingest("hf://lab/sft").rejected[0].reason
    hub.gated.clear()
    assert lake.ingest("hf://lab/sft").runs_new == 1


def test_a_passing_fault_is_tried_again(hub, lake):
    hub.commit("models/lab/sft", states("a"))

    def fail_once(kind, path):
        if kind == "resolvers" and not hub.paths(kind):
            raise Refusal(502)

    hub.before = fail_once
    assert lake.ingest("hf://lab/sft").runs_new == 1


@pytest.mark.parametrize("header", ["RateLimit", "Retry-After", None])
def test_a_limit_is_waited_for_while_listing(hub, lake, header):
    hub.commit("models/lab/sft", states("az") | {f"m/{n}.safetensors": b"w" for n in range(60)})
    hub.quotas["api"] = Quota(3, 2.5, header)
    result = lake.cli("ingest", "hf://lab/sft")
    assert result.exit_code == 0
    assert "rate limit is reached. Waiting" in result.stderr
    assert lake.rows(STEPS) == [("a", 3), ("z", 3)]
    assert len(hub.paths("api", 429)) in ([1] if header else [1, 2])
    assert len(hub.paths("api", 200)) == 4  # it goes on with the page that was refused


def test_a_limit_is_waited_for_while_downloading_as_long_as_files_arrive(hub, lake, monkeypatch):
    monkeypatch.setattr(hub_limits, "_PATIENCE_SECONDS", 2.5)
    hub.commit("models/lab/sft", states(range(50)))
    hub.quotas["resolvers"] = Quota(12, 0.9)
    report = lake.ingest("hf://lab/sft")
    assert (report.runs_new, report.rejected) == (50, [])
    assert len(hub.paths("resolvers", 429)) >= 3


@pytest.mark.parametrize("calls", [0, 1, 2, 3])
def test_a_limit_that_lasts_fails_the_listing_and_no_run_is_gone(hub, lake, calls):
    hub.commit("models/lab/sft", states("az") | {f"m/{n}.safetensors": b"w" for n in range(60)})
    lake.ingest("hf://lab/sft")
    hub.quotas["api"] = Quota(calls, AN_HOUR)
    result = lake.cli("ingest", "hf://lab/sft")
    assert result.exit_code == 1
    assert "Cannot list hf://lab/sft: the Hub's rate limit lasts" in result.stderr
    assert lake.column("select source_present from runs") == [True, True]
    assert len(hub.paths("api", 429)) == 1


def test_a_limit_that_never_lifts_is_given_up_on_for_all_sources(hub, monkeypatch):
    monkeypatch.setattr(hub_limits, "_PATIENCE_SECONDS", 1.5)
    hub.quotas["api"] = Quota(0, AN_HOUR, header=None)
    for name in "abc":
        with pytest.raises(RunlakeError, match="rate limit lasts"):
            opened(f"hf://lab/{name}")
    assert len(hub.paths("api")) == 2


def test_a_limit_that_lasts_while_downloading_fails_the_load_and_the_next_finishes_it(hub, lake, src):
    hub.commit("models/lab/sft", states(range(40)))
    lake.ingest("hf://lab/sft")
    hub.commit("models/lab/sft", states(range(40), 5))
    write_state(src / "local", entries(3))
    hub.quotas["resolvers"] = Quota(4, AN_HOUR)
    result = lake.cli("ingest", "hf://lab/sft", src)
    assert result.exit_code == 1
    assert "Could not read 36 of the files in hf://lab/sft: the Hub's rate limit lasts" in result.stderr
    assert len(hub.paths("resolvers", 429)) <= DOWNLOADS
    assert Counter(step for _, step in lake.rows(STEPS)) == {5: 4, 3: 36 + 1}
    assert lake.value("select bool_and(source_present) from runs")

    hub.quotas.clear()
    hub_limits.limit_on.cache_clear()  # an hour later
    report = lake.ingest("hf://lab/sft")
    assert (report.files_read, report.runs_updated, report.rejected) == (36, 36, [])


def test_ctrl_c_ends_the_wait(hub, lake):
    hub.commit("models/lab/sft", states(range(20)))
    hub.quotas["resolvers"] = Quota(2, 300)
    # A job in the background would pass on that it ignores the signal.
    heeding = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)"
    command = [RUNLAKE[0], "-c", f"{heeding}; from runlake.cli import main; main()"]
    with subprocess.Popen(
        [*command, "ingest", "hf://lab/sft", "-w", lake.path], stderr=subprocess.PIPE
    ) as load:
        try:
            assert b"Waiting" in load.stderr.readline()
            time.sleep(1)  # until the main thread waits too
            load.send_signal(signal.SIGINT)
            assert load.wait(60) == 1
        finally:
            load.kill()
