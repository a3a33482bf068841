-- At most `most` points of each curve, at even intervals back from its last. `source` is as in _thinned.
-- Grain: one row per run, key and kept step, with the columns of `source`.
create macro _evenly_thinned(source, most) as table
    with given as (select * from query_table(source))

    select given.*
    from given
    qualify
        (row_number() over (partition by given.run_id, given.key order by given.step desc) - 1)
        % ceil(count(*) over (partition by given.run_id, given.key) / most) = 0
