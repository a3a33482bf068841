-- Params as they are compared: 3 equals 3.0, and a tag that is a seed or has a param's name stands in for it.
-- Grain: one row per run and param.
-- Columns:
-- is_argument: A setting of the training itself. The trainer's state and a model's config are not that.
with names as (
    select param from params
    union
    select tag as param from tags
    where _param_kind(tag) = 'seed'
),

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
    -- Large whole numbers, such as seeds, differ where their doubles do not.
    if(abs(given.value_number) < 1e15, given.value_number::varchar, given.value_text) as compared
from given
inner join kinds on given.param = kinds.param
