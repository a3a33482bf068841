-- Whether logged keys are those of a mean over episodes in an environment, as RLlib and Stable-Baselines3 log them.
create macro _is_episode_mean(raw_keys) as regexp_matches(raw_keys, '(?i)episod|ep_rew|ep_len')
