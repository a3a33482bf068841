-- The counted runs of each group, and which of them stopped too early to stand for it. Such a run has not finished, and
-- falls short both of its plan and of the furthest run of its group, or of its experiment with the same plan. Under
-- nine tenths, it has no point in that run's last tenth. Where a log cannot tell whether its job finished, early
-- stopping is as likely as a crash, so it takes under half.
-- Grain: one row per run and group.
create macro _group_members(groups) as table
    with given_groups as (select * from query_table(groups)),

    planned as (
        select
            counted.*,
            case when counted.steps_planned is not null then max(counted.steps_done) over (
                partition by counted.experiment, counted.trainer, counted.step_unit, counted.steps_planned
            ) end as furthest_of_plan
        from _counted_runs as counted
    ),

    measured as (
        select
            planned.run_id,
            planned.name,
            grouped.group_name,
            planned.status,
            planned.steps_done,
            least(planned.steps_planned, greatest(
                planned.furthest_of_plan,
                max(planned.steps_done) over (partition by grouped.group_name, planned.step_unit)
            )) as steps_expected
        from given_groups as grouped
        inner join planned on grouped.run_id = planned.run_id
    )

    select
        measured.run_id,
        measured.name,
        measured.group_name,
        measured.steps_done,
        coalesce(measured.status != 'finished' and measured.steps_done < 0.9 * measured.steps_expected, false)
            as is_short,
        is_short and (measured.status = 'unfinished' or measured.steps_done < 0.5 * measured.steps_expected)
            as stopped_early
    from measured
