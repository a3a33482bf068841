-- An aggregate: half the width of Student's 95% interval for the mean.
create macro _margin(x) as
_t_critical(count(x) - 1) * _std(x) / sqrt(count(x))
