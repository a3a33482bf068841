-- The 97.5th percentile of Student's t, also for the fractional degrees of freedom of Welch's interval. DuckDB has
-- no such function, so this is a polynomial in 1 / df fitted to its logarithm: right to 0.004% from df = 1 up.
create macro _t_critical(df) as
case
    when df >= 0.999 then exp(
        0.67293719 + (1.21009447 + (0.70748078 + (0.16967358 + (-0.32082347 + 0.10276093 / df) / df) / df) / df) / df
    )
end
