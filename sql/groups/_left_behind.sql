-- The unfinished runs that fall short of their plan, where a run that finished the same plan, or a longer one of
-- the same experiment, is compared with them. _group_members misses these: with a folder or a plan for each
-- configuration, one whose seeds all died has no longer run beside it. `compared` names a relation with run_id.
-- Grain: one row per run.
create macro _left_behind(compared) as table
    with compared_runs as (select * from query_table(compared))

    select counted.run_id
    from _counted_runs as counted
    where counted.run_id in (select compared_runs.run_id from compared_runs)
    qualify
        counted.status = 'unfinished' and counted.steps_done < 0.9 * counted.steps_planned
        and (
            bool_or(counted.status = 'finished')
                over (partition by counted.trainer, counted.step_unit, counted.steps_planned)
            or counted.steps_done < 0.9 * max(if(counted.status = 'finished', counted.steps_done, null))
                over (partition by counted.trainer, counted.step_unit, counted.experiment)
        )
