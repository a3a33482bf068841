-- The key of a curve, such as train/reward or eval/g0/reward.
create macro _curve_key(split, dataset, metric) as
split || if(dataset = 'default', '', '/' || dataset) || '/' || metric
