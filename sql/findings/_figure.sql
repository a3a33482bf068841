-- A number as the evidence of a finding gives it: three significant digits, or all of those before the point.
create macro _figure(x) as coalesce(
    if(abs(x) between 100 and 1e7, printf('%.0f', x::double), printf('%.3g', x::double)), 'unknown'
)
