"""Every way to look at runs, on steps at the limits of 64 bits and on names with escape sequences."""

import csv
import math
import subprocess

import pytest
from event_files import write_events
from lakes import RUNLAKE, Lake
from trainer_logs import write_args, write_state

from runlake.ui.queries import chart_data, run_table, screens
from runlake.warehouse.query.choices import AXIS_LABELS
from runlake.warehouse.query.reader import SnapshotReader
from runlake.warehouse.query.run_selection import select_runs

LARGEST = 2**63 - 1
CLEAR = "\x1b[2J\x9b2J\x07"
STEPS = {
    "top": [LARGEST - 29 + n for n in range(30)],
    "bottom": [-LARGEST - 1 + n for n in range(30)],
    "both": [-LARGEST - 1 + n * (2**64 - 1) // 29 for n in range(30)],
    "leap": [*range(29), LARGEST],
}


@pytest.fixture(scope="module")
def extreme(tmp_path_factory):
    folder = tmp_path_factory.mktemp("extreme")
    for number, (name, steps) in enumerate(STEPS.items()):
        rows = [
            (
                step,
                {"loss": 3 - n / 10 + number, "reward": n / 7 + number, "kl": math.nan if n > 26 else n / 3},
            )
            for n, step in enumerate(steps)
        ]
        for n, (_, values) in enumerate(rows):
            values |= {f"odd{CLEAR}": n + number, "eval/loss": 2 + abs(n - 9) + number}
            values |= {"rewards/early/mean": n / 9} if n < 15 else {"rewards/late/mean": n / 9}
        write_events(folder / "src" / f"{name}{CLEAR}", rows, 1.7e9 + 100 * number)
        write_args(folder / "src" / f"{name}{CLEAR}", seed=number, **{f"note{CLEAR}": f"{number % 2}{CLEAR}"})
    history = [{"loss": 1 / n, "epoch": n, "step": LARGEST // 30 * n} for n in range(1, 30)]
    write_state(folder / "src" / "planned", history, max_steps=LARGEST)
    lake = Lake(folder / "lake")
    lake.ingest(folder / "src")
    assert lake.rows("select count(distinct run_id), min(step), max(step) from metrics") == [
        (5, -LARGEST - 1, LARGEST)
    ]
    return lake


@pytest.mark.slow
@pytest.mark.parametrize(
    "words",
    [
        *("runs", "runs --format csv", "runs --format markdown", "runs --format json"),
        *("show both*", "show top*", "doctor", "doctor --format csv", "top loss", "top reward --format csv"),
        *("compare *", "compare * --by-group", "compare * --format latex", "explain loss"),
        *("plot loss", "plot loss top*", "plot loss bottom*", "plot kl --smoothing 5", "plot loss --bands"),
        *(
            "plot loss top* -o a.svg",
            "plot kl --ci -o a.svg",
            "plot loss -x reward",
            "plot loss -x progress",
            "show planned",
            "report",
        ),
    ],
)
def test_commands_neither_overflow_nor_pass_escapes_on(extreme, words):
    result = extreme.cli(*words.split())
    assert (result.exit_code, "could not be made" in result.output) == (0, False), result.output
    assert not set(result.output) & {"\x1b", "\x9b", "\x07"}


@pytest.mark.slow
@pytest.mark.parametrize("buckets", [1, 200])
def test_an_export_keeps_every_point_in_a_bucket(extreme, buckets):
    extreme.run("export", "bi", "--buckets", buckets)
    figures = "sum(n + non_finite_points), min(first_step), max(step), bool_and(step >= last_step)"
    assert extreme.rows(f"select {figures} from 'bi/curves.parquet'") == [
        (extreme.value("select count(*) from metrics"), -LARGEST - 1, LARGEST, True)
    ]


@pytest.mark.slow
def test_the_queries_of_the_page_and_the_macros(extreme):
    def ask(session):
        runs = list(select_runs(session))
        run_table.run_table(session, select_runs(session))
        screens.health(session, runs, None)
        for run in runs:
            screens.run_details(session, run)
        for axis in AXIS_LABELS:
            charts = chart_data.Charts(["train/loss", "train/kl"], axis, 5, None)
            chart_data.read_bands(session, charts, {"all": runs})
            chart_data.read_curves(session, charts, runs)
        return chart_data.read_curves(session, chart_data.Charts(["train/loss"], "step", 5, (0, 1e19)), runs)

    assert len(SnapshotReader(extreme.path).read(ask)) >= 3
    assert extreme.value("select max(step) from smoothed_curves('loss')") == LARGEST
    assert extreme.value("select max(x) from aligned_curves('loss')") == float(LARGEST)
    assert extreme.value("select max(step) from first_reached('reward', 4)") > 2**62
    assert extreme.value(f"select max(step) from value_at('loss', {LARGEST})") == LARGEST


def test_csv_is_exact_in_a_file_and_harmless_in_a_pipe(examples_lake, tmp_path):
    text = f"a{CLEAR}\r=1+1"
    command = [*RUNLAKE, "sql", f"select '{text}' as t", "--format", "csv", "-w", examples_lake.path]
    with open("redirected.csv", "w") as file:
        subprocess.run(command, stdout=file, check=True)
    examples_lake.run("sql", f"select '{text}' as t", "-o", "written.csv")
    for name in ("redirected.csv", "written.csv"):
        with open(name, newline="") as file:
            assert list(csv.reader(file)) == [["t"], [text]]
    piped = subprocess.run(command, capture_output=True, check=True)
    assert piped.stdout == b"t\n" + rb"a\x1b[2J\x9b2J\x07\r=1+1" + b"\n"
    assert b"in 1 cell are shown as escapes" in piped.stderr
