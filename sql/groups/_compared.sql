-- A param's value as it is compared: 3 equals 3.0. Large whole numbers, such as seeds, differ where their doubles
-- do not.
create macro _compared(value_text, value_number) as
if(abs(value_number) < 1e15, value_number::varchar, value_text)
