-- Adds to each row the value that Student's t, with `df` whole degrees of freedom, exceeds in size with its `chance` of
-- 0.05 or less. DuckDB has no such function, so this is Hill's approximation (Algorithm 396). z is the normal value.
-- Grain: that of `tests`.
create macro _critical_values(tests) as table
    with asked as (select *, chance::double as p, nullif(df, 0)::double as n from query_table(tests)),

    scaled as (
        select *, 1 / (n - 0.5) as a, 48 * (n - 0.5) * (n - 0.5) as b, sqrt(-2 * ln(p / 2)) as u
        from asked
    ),

    shifted as (
        select
            *,
            ((20700 * a / b - 98) * a - 16) * a + 96.36 as c,
            ((94.5 / (b + c) - 3) / b + 1) * sqrt(a * pi() / 2) * n as d,
            (2.515517 + (0.802853 + 0.010328 * u) * u) / (1 + (1.432788 + (0.189269 + 0.001308 * u) * u) * u) - u as z
        from scaled
    ),

    prepared as (
        select
            *,
            pow(d * p, 2 / n) as y,
            (((0.4 * z * z + 6.3) * z * z + 36) * z * z + 94.5)
            / ((((0.05 * d * z - 5) * z - 7) * z - 2) * z + b + c + if(n < 5, 0.3 * (n - 4.5) * (z + 0.6), 0)) as w
        from shifted
    )

    select
        * exclude (p, n, a, b, u, c, d, z, y, w),
        case
            when n = 1 then 1 / tan(p * pi() / 2)
            when n = 2 then sqrt(2 / (p * (2 - p)) - 2)
            when y > 0.05 + a then sqrt(n * (exp(a * pow(z * (1 + (w - z * z - 3) / b), 2)) - 1))
            else sqrt(n / y + n * (n + 1) / (n + 2) * (
                y / (((n + 6) / (n * y) - 0.089 * d - 0.822) * (n + 2) * 3) + 0.5 * y / (n + 4) - 1
            ))
        end as critical
    from prepared
