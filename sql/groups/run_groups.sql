-- Replicates: runs with different seeds whose settings, model and reward functions are otherwise the same. Any other
-- run is a group of one. Contained and excluded runs are left out.
-- Grain: one row per run.
-- Columns:
-- group_name: Unique. What the members' names share, with * for the rest; the run's name in a group of one.
-- group_size: Runs in the group.
-- seed: The run's seed. Several, such as seed and data_seed, are joined by commas.
-- alone_because: Why a run has no replicates; NULL if it has some.
with recipes as (
    select
        run_id,
        bit_xor(hash(param || '=' || compared)) filter (where kind = 'setting') as settings,
        bool_or(is_argument) as is_known,
        string_agg(value_text, ', ' order by param) filter (where kind = 'seed') as seed
    from _settings
    where value_text is not null
    group by run_id
),

described as (
    select
        counted.run_id,
        counted.name,
        recipes.seed,
        coalesce(recipes.is_known, false) as is_known,
        dense_rank() over (
            order by recipes.settings, counted.trainer, counted.model, counted.step_unit, rewards.variant
        ) as recipe
    from _counted_runs as counted
    left join recipes on counted.run_id = recipes.run_id
    left join series as rewards
        on
            counted.run_id = rewards.run_id
            and rewards.metric = 'reward' and rewards.split = 'train' and rewards.dataset = 'default'
),

judged as (
    select
        *,
        case
            when not is_known then 'no known hyper-parameters'
            when seed is null then 'no known seed'
            -- Equal histories would be contained, so these differ in something that no log records.
            when count(*) over (partition by recipe, seed) > 1 then 'same settings and seed as another run'
        end as obstacle
    from described
),

members as (
    select
        *,
        count(*) over replicates as group_size,
        min(name) over replicates as first_name,
        max(name) over replicates as last_name,
        min(reverse(name)) over replicates as first_reversed,
        max(reverse(name)) over replicates as last_reversed
    from judged
    window replicates as (partition by recipe, if(obstacle is null, '', run_id))
),

stems as (
    select *, rtrim(_shared_start(first_name, last_name), '0123456789') as stem
    from members
),

patterns as (
    select
        *,
        if(group_size = 1, name, stem || '*' || ltrim(right(
            reverse(_shared_start(first_reversed, last_reversed)), length(first_name) - length(stem)
        ), '0123456789')) as pattern
    from stems
)

select
    run_id,
    name,
    case
        when group_size = 1 then name
        when pattern != '*' and count(*) over (partition by pattern) = group_size then pattern
        else first_name || ' +' || (group_size - 1)
    end as group_name,
    group_size,
    seed,
    coalesce(obstacle, if(group_size = 1, 'no other seed', null)) as alone_because
from patterns
