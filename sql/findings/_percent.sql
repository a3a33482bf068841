-- A share as the evidence of a finding gives it.
create macro _percent(share) as printf('%.0f%%', 100 * share::double)
