-- The value at x on the line between two points.
create macro _interpolated(x, x0, y0, x1, y1) as
if(x = x0, y0, y0 + (y1 - y0) * (x - x0) / (x1 - x0))
