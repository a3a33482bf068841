-- Fewer points of each curve, with its spikes: the first and last, and the lowest and highest in each of `buckets`
-- equal stretches. A curve with no more points than that is kept whole. `source` names a query of a WITH clause
-- that has run_id, key, step and value.
-- Grain: one row per run, key and kept step, with the columns of `source`.
create macro _thinned(source, buckets) as table
    with given as (select * from query_table(source)),

    counted_off as (
        select
            given.*,
            row_number() over (partition by given.run_id, given.key order by given.step) - 1 as place,
            count(*) over (partition by given.run_id, given.key) as places
        from given
    )

    select counted_off.* exclude (place, places)
    from counted_off
    window
        stretch as (partition by counted_off.run_id, counted_off.key, counted_off.place * buckets // counted_off.places)
    qualify
        counted_off.places <= 2 * buckets + 2
        or counted_off.place in (0, counted_off.places - 1)
        or counted_off.step = arg_min(counted_off.step, counted_off.value) over stretch
        or counted_off.step = arg_max(counted_off.step, counted_off.value) over stretch
