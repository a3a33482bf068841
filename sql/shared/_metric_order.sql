-- A sort key for listing curves: by split, with reward and loss first.
create macro _metric_order(split, metric) as
[
    list_position(['train', 'eval', 'test', 'summary'], split),
    case when metric = 'reward' then 0 when metric like 'rewards/%' then 1 when metric = 'loss' then 2 else 3 end
]
