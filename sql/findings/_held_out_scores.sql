-- The evaluation curves that tell how good a model is, such as its reward, accuracy or WER. Losses are not among them.
-- Grain: one row per run, split, dataset and metric.
select
    *,
    -- Multiplied by this, higher is better.
    if(better = 'min', -1, 1) as direction
from _checked_series
where
    split in ('eval', 'test') and window_points > 0 and not _is_class_score(metric)
    and (
        (better = 'max' and (metric = 'reward' or metric like 'rewards/%/mean'))
        or (
            better is not null
            and regexp_matches(metric, '(?i)acc|f1|bleu|rouge|meteor|exact_match|auc|iou|map|pass|[wc]er$')
        )
        or regexp_matches(metric, '(^|[/_])(correct|correctness|score)$')
    )
    and not contains(metric, 'loss')
