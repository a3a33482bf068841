-- The free settings that each setting changed with: its twins, which share its term, and those that blur its contrast.
-- Grain: one row per sweep and setting that has some.
create macro _setting_partners(settings, term_effects) as table
    with all_term_effects as (select * from query_table(term_effects)),

    all_settings as (select * from query_table(settings)),

    linked as (
        select
            estimates.sweep, estimates.term,
            unnest(list_distinct(
                flatten([[estimates.term], coalesce(estimates.tangled, []), coalesce(estimates.near, [])])
            )) as partner
        from all_term_effects as estimates
    )

    select
        own.sweep, own.param,
        string_agg(other.param, ', ' order by other.param) as confounded_with,
        bool_or(other.term = own.term) as has_twin
    from all_settings as own
    inner join linked on own.sweep = linked.sweep and own.term = linked.term
    inner join all_settings as other on linked.sweep = other.sweep and linked.partner = other.term
    where other.param != own.param and other.role = 'free'
    group by own.sweep, own.param
