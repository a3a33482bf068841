-- An aggregate: whether the values are equal but for the rounding of the 32-bit floats that trainers log.
create macro _all_agree(x) as
max(x) - min(x) <= 2.4e-7 * max(abs(x))
