-- Whether a curve that the rules renamed was logged under a name or key, which is then what earlier rules called it:
-- reward_mean and eval/reward_mean both find val_reward_mean.
create macro _was_logged_as(wanted, split, dataset, metric, raw_keys) as
coalesce(
    list_contains([_spells(wanted, split, dataset, metric, logged) for logged in string_split(raw_keys, ', ')], true),
    false
)
