"""Jobs of real trainers that logged to several trackers at once are one run each."""

import pytest
from lakes import Lake, stable_rows
from tracked_jobs import JOBS, cut_streams, unpack_jobs
from trainer_logs import delete_logs

RUNS = "select path, status, steps_done from runs order by all"
# Whatever the runs are called, which depends on what arrived first.
POINTS = (
    "select path, split, dataset, metric, step, value, source_format, wall_time "
    "from metrics join runs using (run_id) order by all"
)
LOGS = (
    "select path, launch, log_format, first_step, last_step from logs join runs using (run_id) order by all"
)


@pytest.fixture(scope="module")
def tree(tmp_path_factory):
    unpack_jobs(folder := tmp_path_factory.mktemp("tracked").resolve())
    return folder


@pytest.fixture(scope="module")
def at_once(tree, tmp_path_factory):
    lake = Lake(tmp_path_factory.mktemp("at-once") / "lake")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(lake.path.parent)
        assert lake.ingest(tree).rejected == []
    return lake


def grouping(lake):
    return [lake.rows(query) for query in (RUNS, LOGS, POINTS)]


def test_each_job_is_one_run_with_its_directorys_name(at_once):
    assert at_once.rows("select name, status, steps_done from runs order by all") == sorted(
        (name.rpartition("/")[2], job["status"], job["steps_done"]) for name, job in JOBS.items()
    )
    assert at_once.rows("from runs where contained_in is not null") == at_once.cli_rows("verify") == []


@pytest.mark.parametrize("name", JOBS)
def test_a_run_has_its_jobs_launches_files_and_steps(at_once, tree, name):
    job = JOBS[name]
    run_id = at_once.value("select run_id from runs where path = ?", str(tree / "outputs" / name))
    launches = at_once.rows(
        "select first_step, last_step from launches where run_id = ? order by launch", run_id
    )
    assert launches == [(launch["first_step"], launch["last_step"]) for launch in job["launches"]]

    logged = [path for launch in job["launches"] for paths in launch["logs"].values() for path in paths]
    files = at_once.column("select file_path from run_files where run_id = ?", run_id)
    for path in logged + job["trainer_states"]:
        assert any(file.startswith(str(tree / path)) for file in files), path

    loss = "from metrics where run_id = ? and split = 'train' and metric = 'loss'"
    assert at_once.column(f"select step {loss} order by step", run_id) == list(
        range(1, job["steps_done"] + 1)
    )
    assert at_once.value(f"select count(*) - count(wall_time) {loss}", run_id) == 0
    rate = at_once.value("select learning_rate from run_params where run_id = ?", run_id)
    assert rate == job["arguments"]["learning_rate"]


def test_copies_do_not_count_as_seeds(at_once):
    rows = at_once.cli_rows("compare", "--by-group", "lr*", "-m", "eval/loss")
    assert [row["n"] for row in rows] == [2, 2]


@pytest.mark.many_loads
@pytest.mark.parametrize(
    "order", ["mlruns wandb outputs", "wandb outputs mlruns", "outputs mlruns wandb", "mlruns outputs wandb"]
)
def test_the_order_of_arrival_makes_no_difference(at_once, tree, lake, order):
    for part in order.split():
        lake.ingest(tree / part)
    assert grouping(lake) == grouping(at_once)
    assert lake.cli_rows("verify") == []


@pytest.mark.many_loads
def test_files_that_were_loaded_half_written_give_the_same_runs(src, lake, tmp_path):
    unpack_jobs(src)
    cut_streams(src)
    lake.ingest(src)
    unpack_jobs(src)
    lake.ingest(src)
    (fresh := Lake(tmp_path / "fresh")).ingest(src)
    assert grouping(lake) == grouping(fresh)


@pytest.mark.many_loads
def test_a_source_is_present_while_any_log_is_on_disk(src, lake):
    unpack_jobs(src)
    lake.ingest(src)
    points = stable_rows(lake)["metrics"]
    for part, present in (("outputs", True), ("mlruns", True), ("wandb", False)):
        delete_logs(src / part)
        lake.ingest(src)
        assert lake.column("select source_present from runs") == [present] * len(JOBS)
    unpack_jobs(src, "mlruns")
    assert lake.ingest(src).runs_new == 0
    assert lake.column("select source_present from runs") == [True] * len(JOBS)
    assert stable_rows(lake)["metrics"] == points


def test_exports_the_report_and_backups_have_one_run_for_each_job(at_once, tmp_path):
    at_once.run("export", "bi")
    assert at_once.value(f"select count(*) from '{tmp_path}/bi/runs.parquet'") == len(JOBS)
    at_once.run("report", "-o", "report.html")
    assert "lr1e-2-seed1" in (tmp_path / "report.html").read_text()
    at_once.run("backup", "copy")
    copy = Lake(tmp_path / "copy")
    assert (grouping(copy), copy.cli_rows("verify")) == (grouping(at_once), [])


@pytest.fixture
def lab(shared_runs):
    if not (shared_runs / "lab").is_dir():
        pytest.skip("the real logs in ../shared/runs/lab are not here")
    return shared_runs / "lab"


def test_a_teams_week_is_counted_right(lab, lake):
    assert lake.ingest(lab).runs_new == 17
    best, other = lake.cli_rows("compare", "--by-group", "lr*", "-m", "eval/reward")
    assert (best["n"], other["n"]) == (2, 2)
    margin = other["difference_high"] - other["difference"]
    assert (other["difference"], margin) == pytest.approx((-2.148, 1.489), abs=1e-3)
    launches = "select name, first_step, last_step from launches join runs using (run_id)"
    assert lake.rows(f"{launches} qualify count(*) over (partition by name) > 1 order by all") == [
        ("grpo-preempted", 1, 13),
        ("grpo-preempted", 9, 24),
        ("lr1e-2-seed2", 1, 3),
        ("lr1e-2-seed2", 1, 24),
    ]


@pytest.mark.slow
@pytest.mark.many_loads
def test_a_teams_week_in_any_order(lab, tmp_path):
    groupings = []
    orders = (
        ".",
        "mlflow.db trackio wandb slurm-12345.out outputs",
        "slurm-12345.out wandb outputs trackio mlflow.db",
    )
    for number, order in enumerate(orders):
        lake = Lake(tmp_path / f"lake-{number}")
        for part in order.split():
            lake.ingest(lab / part)
        groupings.append(grouping(lake))
    assert groupings[1:] == [groupings[0]] * 2
