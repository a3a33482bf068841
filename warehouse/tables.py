"""Every table, declared once. Parquet schemas, catalog comments and the data dictionary derive from this."""

from dataclasses import dataclass
from typing import Literal

FORMAT_VERSION = 3

ColumnType = Literal["varchar", "bigint", "double", "boolean", "timestamptz", "blob"]


@dataclass(frozen=True)
class Column:
    name: str
    type: ColumnType
    description: str


@dataclass(frozen=True)
class Table:
    name: str
    description: str
    key: tuple[str, ...]
    columns: tuple[Column, ...]
    # A sharded table has one file per group of whole runs, so that a load rewrites little of it.
    sharded: bool = False

    @property
    def public(self) -> bool:
        return not self.name.startswith("_")

    @property
    def column_names(self) -> list[str]:
        return [column.name for column in self.columns]


_RUN_ID = Column("run_id", "varchar", "The run. If it is merged into another, run_aliases leads there.")
_SERIES_KEY = (
    _RUN_ID,
    Column("split", "varchar", "train, eval, test, or summary for closing figures."),
    Column("dataset", "varchar", "The evaluation set; default for an unnamed one."),
    Column("metric", "varchar", "Canonical name of the quantity."),
)
_STEP = Column("step", "bigint", "Position in the run. runs.step_unit says what it counts.")
_RAW_KEY = Column("raw_key", "varchar", "The key as it was logged.")
_ENTRY = Column("entry", "bigint", "Order of the record within the run.")
_LOG_ID = Column("log_id", "varchar", "The log that held it: a row of logs.")
_LAUNCH = Column("launch", "bigint", "Which start of the job's process, from 1.")
_FILE_PATH = Column("file_path", "varchar", "Absolute path or URL of the file.")
_POINT = (
    *_SERIES_KEY,
    _STEP,
    Column("value", "double", "A finite number, or NULL."),
    Column("non_finite", "varchar", "nan, inf or -inf when that was logged. NULL for a logged null."),
    Column("epoch", "double", "Passes over the training data, where logged."),
    Column("tokens", "bigint", "Tokens seen so far, carried across counter resets, where logged."),
    Column("wall_time", "timestamptz", "When the point was logged, where known."),
    Column("elapsed_seconds", "double", "Seconds since the run began, where known."),
    _RAW_KEY,
    Column("source_format", "varchar", "The kind of file that the point came from."),
    _ENTRY,
)

METRICS = Table(
    "metrics",
    "One row per logged number.",
    ("run_id", "split", "dataset", "metric", "step"),
    (*_POINT, _LOG_ID),
    sharded=True,
)

SUPERSEDED = Table(
    "superseded",
    "One row per point that gave way to another.",
    (),
    (*_POINT, Column("reason", "varchar", "repeated_step, rewound, continued or outranked."), _LOG_ID),
    sharded=True,
)

ANNOTATIONS = Table(
    "annotations",
    "One row per logged value that is not a number, such as text or a list.",
    (),
    (_RUN_ID, _STEP, _ENTRY, _RAW_KEY, Column("json", "varchar", "The value, as JSON."), _LOG_ID),
    sharded=True,
)

SERIES = Table(
    "series",
    "One row per curve, with its statistics. Value statistics count finite points only.",
    ("run_id", "split", "dataset", "metric"),
    (
        *_SERIES_KEY,
        Column("points", "bigint", "Rows in metrics."),
        Column("non_finite_points", "bigint", "Points that were NaN or infinite."),
        Column("first_step", "bigint", "Step of the first point."),
        Column("last_step", "bigint", "Step of the last point."),
        Column("first_value", "double", "First finite value."),
        Column("last_value", "double", "Last finite value."),
        Column("min_value", "double", "Lowest value."),
        Column("max_value", "double", "Highest value."),
        Column("step_at_min", "bigint", "First step with the lowest value."),
        Column("step_at_max", "bigint", "First step with the highest value."),
        Column("mean_value", "double", "Mean of the values."),
        Column("std_value", "double", "Sample standard deviation of the values."),
        Column("head_mean", "double", "Mean of the first tenth of the values."),
        Column("tail_mean", "double", "Mean of the last tenth of the values."),
        Column("head_std", "double", "Sample standard deviation of the first tenth."),
        Column("tail_std", "double", "Sample standard deviation of the last tenth."),
        Column("window_points", "bigint", "Values in a tenth: rounded down, and at least one."),
        Column("better", "varchar", "min or max; NULL where neither direction is better."),
        Column("variant", "varchar", "Which meaning the name has here; NULL where that is not known."),
        Column("raw_keys", "varchar", "The keys that it was logged under, separated by a comma and a space."),
    ),
    sharded=True,
)

PARAMS = Table(
    "params",
    "One row per run and hyper-parameter.",
    ("run_id", "param"),
    (
        _RUN_ID,
        Column(
            "param", "varchar", "Bare for training arguments, else state., model., adapter., version., path."
        ),
        Column("value_text", "varchar", "The value as text; lists are JSON. NULL for an unset one."),
        Column("value_number", "double", "The value, where it is a finite number."),
        Column("source", "varchar", "The file that gave it, relative to the output directory."),
    ),
    sharded=True,
)

RUNS = Table(
    "runs",
    "One row per run.",
    ("run_id",),
    (
        _RUN_ID,
        Column("name", "varchar", "Short and unique. A load never changes it."),
        Column("experiment", "varchar", "The tracker's experiment, else the output directory's parent."),
        Column("path", "varchar", "The output directory, or the file of a run that is one file."),
        Column("owner", "varchar", "The user who owns the log files."),
        Column("format", "varchar", "The best kind of log that the run has."),
        Column("trainer", "varchar", "The kind of training, such as grpo, dpo or sft, where it can be told."),
        Column("model", "varchar", "The model that training started from, where recorded."),
        Column("status", "varchar", "finished, unfinished (running or crashed) or unknown."),
        Column("step_unit", "varchar", "What a step counts, such as optimizer_step or epoch."),
        Column("steps_done", "bigint", "The last step reached."),
        Column("steps_planned", "bigint", "The step at which training was to end."),
        Column("best_step", "bigint", "The step that the trainer declared best."),
        Column("best_metric", "varchar", "The evaluation metric that the trainer judged by."),
        Column("best_value", "double", "That metric's value at the best step."),
        Column("forked_from", "varchar", "run_id of the run whose checkpoint this one resumed from."),
        Column("fork_step", "bigint", "The step of that checkpoint."),
        Column("contained_in", "varchar", "run_id of a run elsewhere that holds this one's whole history."),
        Column("source_present", "boolean", "Whether any of its logs was still on disk at the last load."),
        Column("started_at", "timestamptz", "First logged time, else the oldest log file's."),
        Column("last_activity_at", "timestamptz", "Last logged time, else the newest log file's."),
        Column("first_seen_at", "timestamptz", "The load that first stored the run."),
        Column(
            "updated_at", "timestamptz", "When anything stored about it last changed. It never goes back."
        ),
    ),
)

LOGS = Table(
    "logs",
    "One row per log: what one writer recorded of one launch.",
    ("log_id",),
    (
        Column("log_id", "varchar", "The log. It stays the same when its file grows or moves."),
        _RUN_ID,
        Column("launch", "bigint", "The launch that began it. A Trainer state goes on through later ones."),
        Column("log_format", "varchar", "The kind of file."),
        Column("file_path", "varchar", "The file that it was last read from."),
        Column("first_step", "bigint", "Its first step of training, or of any point if it has none."),
        Column("last_step", "bigint", "Its last such step."),
        Column(
            "joined_because", "varchar", "Why it is in this run. NULL for the log that the others joined."
        ),
        Column("near_log_id", "varchar", "A log of another run that it agrees with in part."),
        Column("kept_apart_because", "varchar", "Why those two are not taken for one job."),
    ),
    sharded=True,
)

LAUNCHES = Table(
    "launches",
    "One row per run and start of its process.",
    ("run_id", "launch"),
    (
        _RUN_ID,
        _LAUNCH,
        Column("first_step", "bigint", "The first step that it logged."),
        Column("last_step", "bigint", "The last step that it logged, even if a later launch went back."),
        Column("began_at", "timestamptz", "Its first logged time."),
        Column("ended_at", "timestamptz", "Its last logged time."),
        Column("seconds", "double", "The runtime that it stated, else what its logged times come to."),
        Column("ended_because", "varchar", "The error or cancellation that its console capture ends in."),
        Column("gpus", "bigint", "The GPUs that it had. NULL on a CPU, and where they are not recorded."),
    ),
    sharded=True,
)

RUN_ALIASES = Table(
    "run_aliases",
    "One row per run that was merged into another. Commands take its id and its name for that one's.",
    ("former_run_id", "former_name"),
    (
        _RUN_ID,
        Column("former_run_id", "varchar", "The id that it had; run_id itself if only the name gave way."),
        Column("former_name", "varchar", "The name that it had."),
    ),
)

TAGS = Table(
    "tags",
    "One row per run and label that a user set.",
    ("run_id", "tag"),
    (_RUN_ID, Column("tag", "varchar", "The label's name."), Column("tag_value", "varchar", "Its value.")),
)

CHECKPOINTS = Table(
    "checkpoints",
    "One row per run and saved step.",
    ("run_id", "step"),
    (
        _RUN_ID,
        _STEP,
        Column("checkpoint_path", "varchar", "The checkpoint's directory."),
        Column("on_disk", "boolean", "Whether it was still there, and still this run's, at the last load."),
        Column("checkpoint_bytes", "bigint", "The size of all its files, when it was last found on disk."),
    ),
)

FILES = Table(
    "files",
    "One row per file that could be a log, and per folder that was passed over.",
    ("file_path",),
    (
        _FILE_PATH,
        Column("size_bytes", "bigint", "Its size when last seen."),
        Column("modified_at", "timestamptz", "Its modification time when last seen."),
        Column("file_status", "varchar", "loaded, covered, empty, ignored, rejected or forgotten."),
        Column("reason", "varchar", "Why it was not loaded, and the fix."),
        Column("file_present", "boolean", "False once it is deleted. The row stays if a run came from it."),
        Column("passed_over", "boolean", "Whether it is ignored though it looked like a log."),
    ),
)

RUN_FILES = Table(
    "run_files", "One row per run and file that it came from.", ("run_id", "file_path"), (_RUN_ID, _FILE_PATH)
)

INGESTS = Table(
    "ingests",
    "One row per load that changed something.",
    ("ingest_id",),
    (
        Column("ingest_id", "bigint", "Number of the snapshot that it wrote."),
        Column("ingest_started_at", "timestamptz", "When it began."),
        Column("ingest_finished_at", "timestamptz", "When it began to commit."),
        Column("sources", "varchar", "The paths that it crawled, as a JSON list."),
        Column("runs_new", "bigint", "Runs that it added."),
        Column("runs_updated", "bigint", "Runs that grew, changed or moved."),
        Column("runs_unchanged", "bigint", "Other runs under those paths."),
        Column("files_read", "bigint", "New or changed files."),
        Column("files_rejected", "bigint", "Files under those paths that cannot be used."),
        Column("runlake_version", "varchar", "The version that ran it."),
        Column("format_version", "bigint", "The warehouse format that it wrote."),
    ),
)

EDITS = Table(
    "edits",
    "One row per run and change that a user made to it. The row stays when the run is merged or forgotten.",
    ("edit_id", "run_id"),
    (
        Column("edit_id", "bigint", "Number of the snapshot that it wrote."),
        _RUN_ID,
        Column("run_name", "varchar", "Its name then. For a rename or a split, the one that it got."),
        Column(
            "action", "varchar", "tag, rename, merge, split, forget, restore, acknowledge or unacknowledge."
        ),
        Column("details", "varchar", "JSON: the tags, names or checks that it concerned."),
        Column("edited_at", "timestamptz", "When it was made."),
        Column("edited_by", "varchar", "The login name of the process that made it."),
        Column("edited_on", "varchar", "That process's host."),
    ),
)

# The tables below are the loader's memory. They are no part of the public contract.

HISTORIES = Table(
    "_histories",
    "What identifies each log, for forgotten runs too.",
    ("log_id",),
    (
        _RUN_ID,
        _LOG_ID,
        Column("log_format", "varchar", "As logs.log_format."),
        Column("home", "varchar", "The output directory whose files are read together."),
        Column("birthplace", "varchar", "The home in which the log got its id."),
        Column("run_path", "varchar", "What its run would be named after."),
        Column("tracker_id", "varchar", "The tracker's own id for its run."),
        Column("output_dir", "varchar", "The output directory that it recorded."),
        Column("parent_id", "varchar", "The log from whose checkpoint it forked."),
        Column("reader_version", "bigint", "Of the reader that gave it; 0 if it was made from format 1."),
        Column("digest", "bigint", "Of what a tracker's file said about it, to pass over an unchanged one."),
        Column("began", "double", "Seconds since 1970, by its own clock or else by its file's."),
        Column("from_start", "boolean", "Whether it trains from the job's first step."),
        Column(
            "opening", "bigint", "Hash of the first values of curve; a negative one is of its tracker's id."
        ),
        Column("stored_points", "bigint", "Its points, to size batches."),
        Column("index_keys", "blob", "Hashes of values, 4 bytes each, that its copies would share."),
        Column("curve", "blob", "The values of its leading curve, as float32."),
        Column("memory", "varchar", "JSON: what it declared, and what loads saw of it."),
    ),
    sharded=True,
)

COPIES = Table(
    "_copies",
    "Points that repeat a better log's, and those of forgotten runs.",
    (),
    METRICS.columns,
    sharded=True,
)

_KEPT_ASIDE = (
    Column("first_seen_at", "timestamptz", "As it was in runs."),
    Column("tags", "varchar", "JSON: the tags that it had."),
)

FORGOTTEN = Table(
    "_forgotten",
    "The runs that a user removed. Their logs stay, so that no load brings them back.",
    ("run_id",),
    (
        _RUN_ID,
        Column("run_name", "varchar", "The name that it had."),
        Column("forgotten_at", "timestamptz", "When it was forgotten."),
        Column("updated_at", "timestamptz", "As it was in runs."),
        *_KEPT_ASIDE,
        Column("thinned", "boolean", "Whether its points have been dropped, but for a sample."),
    ),
)

MERGED = Table(
    "_merged",
    "run_aliases, for forgotten runs too, with what a split gives back.",
    RUN_ALIASES.key,
    (*RUN_ALIASES.columns, *_KEPT_ASIDE, Column("lent_tags", "varchar", "JSON: those that the merge added.")),
)

GIVEN_NAMES = Table(
    "_given_names",
    "The names that users gave.",
    ("given_name",),
    (Column("given_name", "varchar", "A name."),),
)

ACKNOWLEDGEMENTS = Table(
    "_acknowledgements",
    "The findings that a user has seen, as they stood then.",
    ("run_id", "check_name"),
    (
        _RUN_ID,
        Column("check_name", "varchar", "As in findings."),
        Column("severity", "varchar", "As it was in findings."),
        Column("step", "bigint", "As it was in findings."),
        Column("observed", "double", "As it was in findings."),
        Column("baseline", "double", "As it was in findings."),
        Column("acknowledged_at", "timestamptz", "When the user acknowledged it."),
    ),
)

NOTICES = Table(
    "_notices",
    "What commits found, until it has been delivered as events or has lapsed.",
    ("notice_id",),
    (
        Column("notice_id", "varchar", "A UUID, which its event gets."),
        Column("kind", "varchar", "finding, changed or rejected."),
        Column("noticed_at", "timestamptz", "When it was found."),
        Column("payload", "varchar", "JSON: what the event says."),
    ),
)

SOURCES = Table(
    "_sources",
    "files, with what is needed to notice a change.",
    ("file_path",),
    (
        *FILES.columns,
        Column("home", "varchar", "The home that the file was first assigned to."),
        Column("signature", "varchar", "Changes when the file does. Empty to have it read again."),
        Column("device", "varchar", "Its file system, to tell an unmounted one from a deletion."),
    ),
)

LINKS = Table(
    "_links",
    "The files of each log, from which run_files and checkpoints are made.",
    ("log_id", "file_path"),
    (
        _LOG_ID,
        _FILE_PATH,
        Column("is_log", "boolean", "False for parameters and results."),
        Column("saved_step", "bigint", "The step, for a checkpoint's state."),
        Column("held", "boolean", "False once the file is deleted or holds another log."),
    ),
)

CHECKPOINT_SIZES = Table(
    "_checkpoint_sizes",
    "What each checkpoint measured, with what is needed to notice a change.",
    ("checkpoint_path",),
    (
        Column("checkpoint_path", "varchar", "As in checkpoints."),
        Column("listing", "bigint", "Hash of the names in it, and of its state's signature."),
        Column("checkpoint_bytes", "bigint", "NULL if part of it could not be listed."),
        Column("growing", "varchar", "JSON: the signatures of files that may not have been whole yet."),
    ),
)

ACTIVITY = Table(
    "_activity",
    "The pace and the last sign of life of each unfinished run. The check stalled rests on it.",
    ("run_id",),
    (
        _RUN_ID,
        Column("log_id", "varchar", "The log that best tells whether it is alive."),
        Column("step", "bigint", "As runs.steps_done."),
        Column("logged_at", "timestamptz", "That log's last time, if it has times."),
        Column("interval_seconds", "double", "The usual time between changes of that log, where known."),
        Column("pause_seconds", "double", "The longest pause to be expected, such as an evaluation."),
        Column("step_seconds", "double", "What a step has lately taken."),
        Column("last_line", "varchar", "That of the latest launch's console capture."),
        Column("is_self_timed", "boolean", "Whether the interval is by the log's clock, not by its files'."),
        Column("active_at", "timestamptz", "Its last sign of life."),
        Column("looked_at", "timestamptz", "The last stored load that would have seen a later one."),
        Column("was_alive", "boolean", "Whether it ran while its folder was being loaded."),
    ),
)

_BATCH_ID = Column("batch_id", "bigint", "The samples that were logged together. Copies of them share it.")
_POSITION = Column("position", "bigint", "The sample's place in its batch, from 0.")

SAMPLE_BATCHES = Table(
    "_sample_batches",
    "Each time that a batch of samples was logged. The view completions rests on it.",
    (),
    (
        _BATCH_ID,
        _LOG_ID,
        _STEP,
        _FILE_PATH,
        Column("logged_at", "double", "Seconds since 1970, by the tracker's clock or else by the file's."),
        Column("is_buffer", "boolean", "Whether its writer may log the same samples again."),
        Column("hashes", "blob", "One for each sample, by which its copies are known."),
        Column("run_id", "varchar", "Its log's run; NULL while that is forgotten."),
        Column("first_sample", "bigint", "The number, within the step, of its first sample that is shown."),
        Column("repeated", "bigint", "How many of its first samples another batch shows."),
    ),
)

# These two only grow, by a file for each load, and name no run: regrouping runs rewrites no text.
SAMPLES = Table(
    "_samples",
    "What models wrote.",
    ("batch_id", "position"),
    (
        _BATCH_ID,
        _POSITION,
        Column("prompt", "varchar", "As in completions."),
        Column("completion", "varchar", "As in completions."),
        Column("reward", "double", "As in completions."),
        Column("advantage", "double", "As in completions."),
        Column("extras", "varchar", "As in completions."),
    ),
)

SAMPLE_REWARDS = Table(
    "_sample_rewards",
    "What each reward function gave them.",
    ("batch_id", "position", "function"),
    (
        _BATCH_ID,
        _POSITION,
        Column("function", "varchar", "As in completion_rewards."),
        Column("value", "double", "As in completion_rewards."),
    ),
)

TABLES: dict[str, Table] = {
    table.name: table
    for table in (
        *(RUNS, METRICS, SERIES, PARAMS, TAGS, CHECKPOINTS, SUPERSEDED, ANNOTATIONS),
        *(LOGS, LAUNCHES, RUN_ALIASES, FILES, RUN_FILES, INGESTS, EDITS),
        *(HISTORIES, COPIES, FORGOTTEN, MERGED, GIVEN_NAMES, ACKNOWLEDGEMENTS, SOURCES, LINKS),
        *(CHECKPOINT_SIZES, ACTIVITY, NOTICES),
        *(SAMPLE_BATCHES, SAMPLES, SAMPLE_REWARDS),
    )
}
PUBLIC_TABLES = tuple(table for table in TABLES.values() if table.public)
SHARDED_TABLES = tuple(table for table in TABLES.values() if table.sharded)
POINT_TABLES = (METRICS, SUPERSEDED, COPIES)
SAMPLE_TABLES = (SAMPLES, SAMPLE_REWARDS)
