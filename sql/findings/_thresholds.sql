-- The thresholds of the health checks: the defaults below, unless [checks] in runlake.toml set others.
-- Grain: one row.
-- Columns:
-- min_points: Points that a curve needs before its course is judged.
-- non_finite_share: Share of NaN or infinite points at which a main curve gets a warning.
-- divergence_worsening: How much worse than its best level a curve must end, as a share of that level.
-- divergence_gain_lost: Share of its earlier gain that it must have lost too.
-- grad_spike_factor: Times the usual gradient norm that makes a spike.
-- grad_spike_warning_factor: Times the usual gradient norm at which a single spike is a warning.
-- entropy_collapse_share: Share of its opening entropy below which a policy has collapsed.
-- kl_blowup_level: Lasting KL per token that is a warning.
-- kl_blowup_critical_level: Closing KL per token that is critical.
-- kl_blowup_factor: Times its opening level that the KL must have reached too.
-- truncation_share: Share of completions cut off that is a warning.
-- truncation_critical_share: Share of completions cut off that is critical.
-- zero_variance_groups_info_share: Share of groups with equal rewards that is worth knowing.
-- zero_variance_groups_share: Share of groups with equal rewards that is a warning.
-- zero_variance_groups_critical_share: Share of such groups, over the whole run, that is critical.
-- no_learning_standard_errors: Standard errors by which the reward or the loss must have improved.
-- no_learning_loss_share: Share of its level by which a loss must have fallen too.
-- overfitting_worsening: How much worse than its best an evaluation must end, as a share of that best.
-- length_growth_factor: Times their opening length that completions must reach.
-- reward_hacking_fall: Share of its best level that a reward function or held-out score must have lost.
-- reward_hacking_critical_fall: Share lost that is critical.
-- stalled_intervals: Times its usual logging interval that an unfinished run must have been silent.
-- stalled_minutes: Minutes that it must have been silent too.
select
    coalesce(max(if(setting = 'min_points', value, null)), 10) as min_points,
    coalesce(max(if(setting = 'non_finite_share', value, null)), 0.05) as non_finite_share,
    coalesce(max(if(setting = 'divergence_worsening', value, null)), 0.25) as divergence_worsening,
    coalesce(max(if(setting = 'divergence_gain_lost', value, null)), 0.5) as divergence_gain_lost,
    coalesce(max(if(setting = 'grad_spike_factor', value, null)), 10) as grad_spike_factor,
    coalesce(max(if(setting = 'grad_spike_warning_factor', value, null)), 30) as grad_spike_warning_factor,
    coalesce(max(if(setting = 'entropy_collapse_share', value, null)), 0.15) as entropy_collapse_share,
    coalesce(max(if(setting = 'kl_blowup_level', value, null)), 0.5) as kl_blowup_level,
    coalesce(max(if(setting = 'kl_blowup_critical_level', value, null)), 2) as kl_blowup_critical_level,
    coalesce(max(if(setting = 'kl_blowup_factor', value, null)), 4) as kl_blowup_factor,
    coalesce(max(if(setting = 'truncation_share', value, null)), 0.15) as truncation_share,
    coalesce(max(if(setting = 'truncation_critical_share', value, null)), 0.8) as truncation_critical_share,
    coalesce(max(if(setting = 'zero_variance_groups_info_share', value, null)), 0.3) as zero_variance_groups_info_share,
    coalesce(max(if(setting = 'zero_variance_groups_share', value, null)), 0.5) as zero_variance_groups_share,
    coalesce(max(if(setting = 'zero_variance_groups_critical_share', value, null)), 0.95)
        as zero_variance_groups_critical_share,
    coalesce(max(if(setting = 'no_learning_standard_errors', value, null)), 2) as no_learning_standard_errors,
    coalesce(max(if(setting = 'no_learning_loss_share', value, null)), 0.01) as no_learning_loss_share,
    coalesce(max(if(setting = 'overfitting_worsening', value, null)), 0.1) as overfitting_worsening,
    coalesce(max(if(setting = 'length_growth_factor', value, null)), 1.5) as length_growth_factor,
    coalesce(max(if(setting = 'reward_hacking_fall', value, null)), 0.25) as reward_hacking_fall,
    coalesce(max(if(setting = 'reward_hacking_critical_fall', value, null)), 0.75) as reward_hacking_critical_fall,
    coalesce(max(if(setting = 'stalled_intervals', value, null)), 10) as stalled_intervals,
    coalesce(max(if(setting = 'stalled_minutes', value, null)), 15) as stalled_minutes
from _check_settings
