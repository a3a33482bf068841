-- The smallest of 1, 2, 5, 10, 20, 50, … that is at least `wanted`, or else the last of them that is a bigint.
create macro _round_width(wanted) as
case
    when wanted <= 1 then 1
    when wanted > 5e18 then 5e18
    when wanted <= 2 * pow(10, ceil(log10(wanted)) - 1) then 2 * pow(10, ceil(log10(wanted)) - 1)
    when wanted <= 5 * pow(10, ceil(log10(wanted)) - 1) then 5 * pow(10, ceil(log10(wanted)) - 1)
    else pow(10, ceil(log10(wanted)))
end::bigint
