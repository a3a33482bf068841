-- The value that Student's t exceeds in size with a chance of 0.05 or less, for whole degrees of freedom. DuckDB has no
-- such function, so this is Hill's approximation (Algorithm 396), where z is the normal value.
create macro _t_beyond(chance, df) as (
    select
        case
            when hill.n = 1 then 1 / tan(hill.p * pi() / 2)
            when hill.n = 2 then sqrt(2 / (hill.p * (2 - hill.p)) - 2)
            when hill.y > 0.05 + hill.a then sqrt(hill.n * (exp(hill.a * pow(hill.z * (1 + (
                (((0.4 * hill.zz + 6.3) * hill.zz + 36) * hill.zz + 94.5) / (
                    (((0.05 * hill.d * hill.z - 5) * hill.z - 7) * hill.z - 2) * hill.z + hill.b + hill.c
                    + if(hill.n < 5, 0.3 * (hill.n - 4.5) * (hill.z + 0.6), 0)
                ) - hill.zz - 3
            ) / hill.b), 2)) - 1))
            else sqrt(hill.n * (1 / hill.y + (hill.n + 1) / (hill.n + 2) * (hill.y * (
                1 / (((hill.n + 6) / (hill.n * hill.y) - 0.089 * hill.d - 0.822) * (hill.n + 2) * 3) + 0.5 / (hill.n + 4)
            ) - 1)))
        end
    from (
        select
            given.*,
            48 / (given.a * given.a) as b,
            ((20700 * given.a / b - 98) * given.a - 16) * given.a + 96.36 as c,
            ((94.5 / (b + c) - 3) / b + 1) * sqrt(given.a * pi() / 2) * given.n as d,
            pow(d * given.p, 2 / given.n) as y,
            (2.515517 + (0.802853 + 0.010328 * given.u) * given.u)
            / (1 + (1.432788 + (0.189269 + 0.001308 * given.u) * given.u) * given.u) - given.u as z,
            z * z as zz
        from (select chance::double as p, nullif(df, 0)::double as n, 1 / (n - 0.5) as a, sqrt(-2 * ln(p / 2)) as u) as given
    ) as hill
)
