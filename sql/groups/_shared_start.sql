-- The text with which two texts both begin.
create macro _shared_start(one, other) as (
    select left(one, count(*))
    from (select unnest(range(1, length(one) + 1)) as letters) as starts
    where left(one, starts.letters) = left(other, starts.letters)
)
