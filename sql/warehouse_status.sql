-- What the warehouse holds.
-- Grain: one row.
-- Columns:
-- runs: Stored runs.
-- runs_unfinished: Those that are still running, or crashed.
-- runs_without_source: Those whose logs are gone, so that the warehouse is their only copy.
-- series: Curves and closing figures.
-- points: Rows in metrics.
-- files_loaded: Files on disk that runs came from.
-- files_rejected: Files on disk that cannot be used. files.reason says why.
-- last_ingest_at: When a load last changed something.
select
    (select count(*) from runs) as runs,
    (select count(*) from runs where status = 'unfinished') as runs_unfinished,
    (select count(*) from runs where not source_present) as runs_without_source,
    (select count(*) from series) as series,
    (select coalesce(sum(points), 0)::bigint from series) as points,
    (select count(*) from files where file_present and file_status = 'loaded') as files_loaded,
    (select count(*) from files where file_present and file_status = 'rejected') as files_rejected,
    (select max(ingest_finished_at) from ingests) as last_ingest_at
