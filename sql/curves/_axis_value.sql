-- Where a point lies on an axis. NULL where its log does not tell.
create macro _axis_value(axis, step, epoch, tokens, elapsed_seconds, steps_planned, steps_done) as
case axis
    when 'step' then step::double
    when 'epoch' then epoch
    when 'tokens' then tokens::double
    when 'time' then elapsed_seconds
    when 'progress' then step / nullif(greatest(steps_planned, steps_done), 0)
    else error('axis must be step, epoch, tokens, time or progress')
end
