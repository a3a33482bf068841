-- The one of a curve's figures that `figure` names.
create macro _named_figure(figure, tail_mean, last_value, best_value, gain) as
case figure
    when 'tail_mean' then tail_mean
    when 'last_value' then last_value
    when 'best_value' then best_value
    when 'gain' then gain
    else error('figure must be tail_mean, last_value, best_value or gain')
end
