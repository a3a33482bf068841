select
    group_name,
    x as step,
    mean as reward
from lake.group_curves('train/reward', smoothing := 5)
