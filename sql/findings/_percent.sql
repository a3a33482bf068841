-- A share as the evidence of a finding gives it.
create macro _percent(share) as if(share > 0 and share < 0.005, 'under 1%', printf('%.0f%%', 100 * share::double))
