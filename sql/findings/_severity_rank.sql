-- Orders severities: 1 for info up to 3 for critical, and 0 for any other verdict.
create macro _severity_rank(verdict) as case verdict
    when 'critical' then 3 when 'warning' then 2 when 'info' then 1 else 0
end
