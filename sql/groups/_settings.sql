-- Params as they are compared. A tag that is a seed or has a param's name stands in for it.
-- Grain: one row per run and param.
-- Columns:
-- is_argument: A setting of the training itself. The trainer's state and a model's config are not that.
with every_name as (
    select param from params
    union
    select tag as param from tags
    where _param_kind(tag) = 'seed'
),

-- Through a list, so that the planner takes them for few, and builds its hash table on this side.
names as (select unnest(list(param)) as param from every_name),

kinds as (
    select
        param,
        _param_kind(param) as kind,
        _param_kind(param) = 'setting' and not regexp_matches(param, '^(state|model|adapter)\.') as is_argument
    from names
),

given as (
    select params.run_id, params.param, params.value_text, params.value_number
    from params
    anti join tags on params.run_id = tags.run_id and params.param = tags.tag
    union all
    select run_id, tag as param, tag_value as value_text, try_cast(tag_value as double) as value_number
    from tags
)

select
    given.run_id,
    given.param,
    kinds.kind,
    kinds.is_argument,
    given.value_text,
    given.value_number,
    _compared(given.value_text, given.value_number) as compared
from given
inner join kinds on given.param = kinds.param
