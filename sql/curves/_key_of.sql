-- The key that a key or a metric's name means: its training curve, else its evaluation curve.
create macro _key_of(wanted) as (
    select
        coalesce(
            first(named.key order by named.preference, named.key),
            error('No run logs ' || wanted || '. The view metric_coverage lists the metrics.')
        )
    from (
        select
            _curve_key(series.split, series.dataset, series.metric) as key,
            [
                series.metric = wanted, series.split = 'summary', series.split != 'train',
                series.split != 'eval', series.dataset != 'default'
            ] as preference
        from series
        where
            ends_with(wanted, series.metric)
            and (series.metric = wanted or _curve_key(series.split, series.dataset, series.metric) = wanted)
    ) as named
)
