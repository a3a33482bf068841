-- The interquartile mean of a sorted list: a quarter of the values, rounded down, is dropped from each end.
create macro _iqm(sorted) as
list_avg(list_slice(sorted, len(sorted) // 4 + 1, len(sorted) - len(sorted) // 4))
