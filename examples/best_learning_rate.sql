-- Which learning rate gave the higher reward, and how much do its seeds differ?
select
    learning_rate,
    count(*) as seeds,
    avg(tail_mean) as final_reward,
    stddev(tail_mean) as seed_std,
    arg_max(name, tail_mean) as best_run
from leaderboard
join run_params using (run_id)
where metric = 'reward' and split = 'train'
group by learning_rate
order by final_reward desc
