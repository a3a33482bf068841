-- Whether a name or key is what earlier rules called a curve that was logged under this one key.
create macro _spells(wanted, split, dataset, metric, logged) as
-- In train/x, x may have named a split that earlier rules did not see.
wanted in (logged, 'train/' || logged)
or (
    _key_words(logged, dataset) != _key_words(metric, dataset)
    and _key_words(wanted, dataset) in (
        _key_words(logged, dataset),
        regexp_replace(_key_words(logged, dataset), '^epoch | (step|epoch)$', '')
    )
    and split = case regexp_extract(lower(wanted), '(^|[_/. -])(train|e?val|test|summary)', 2)
        when '' then split
        when 'val' then 'eval'
        else regexp_extract(lower(wanted), '(^|[_/. -])(train|e?val|test|summary)', 2)
    end
)
