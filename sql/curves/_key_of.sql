-- The key that a key, a metric's name or a logged key means: its training curve, else its evaluation curve.
create macro _key_of(wanted) as (
    -- With any_value, the costly test of spellings cannot be pushed down to each run's series.
    with known as (
        select
            series.split, series.dataset, series.metric, any_value(series.raw_keys) as raw_keys,
            -- Not a lambda: the catalog would store it in a form that DuckDB 2 warns of.
            unnest(coalesce(string_split(any_value(series.raw_keys), ', '), [null])) as logged
        from series
        group by series.split, series.dataset, series.metric, series.raw_keys
    )

    select
        coalesce(
            first(named.key order by named.preference, named.key),
            error('No run logs ' || wanted || '. The view metric_coverage lists the metrics.')
        )
    from (
        select
            _curve_key(known.split, known.dataset, known.metric) as key,
            [
                _curve_key(known.split, known.dataset, known.metric) != wanted, known.metric != wanted,
                not list_contains(string_split(known.raw_keys, ', '), wanted) and known.metric != wanted,
                known.split = 'summary', known.split != 'train', known.split != 'eval', known.dataset != 'default'
            ] as preference
        from known
        where
            wanted in (known.metric, _curve_key(known.split, known.dataset, known.metric))
            or _spells(wanted, known.split, known.dataset, known.metric, known.logged)
    ) as named
)
