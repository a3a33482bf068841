-- An aggregate: the sample standard deviation, or NULL if a value is so large that DuckDB's would fail the query.
create macro _std(x) as
case when max(abs(x)) < 1e150 then stddev_samp(if(abs(x) < 1e150, x, null)) end
