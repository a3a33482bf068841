select
    runs.run_id,
    runs.name,
    run_params.learning_rate,
    leaderboard.tail_mean as reward
from {{ source('lake', 'runs') }} as runs
inner join {{ source('lake', 'run_params') }} as run_params using (run_id)
inner join {{ source('lake', 'leaderboard') }} as leaderboard using (run_id)
where leaderboard.key = 'train/reward'
