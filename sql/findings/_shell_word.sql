-- A run as an argument of a command: its name, quoted where a shell needs that. The id stands in for a name that would
-- pass for an option, or would not survive being printed and pasted.
create macro _shell_word(name, run_id) as case
    when regexp_matches(name, '^[-\s]|\s$|\s\s|[`\pC\p{Zl}\p{Zp}]') or name = '' then run_id
    when regexp_full_match(name, '\w[\w@%+=:,./-]*') then name
    else chr(39) || replace(name, chr(39), chr(39) || '\' || chr(39) || chr(39)) || chr(39)
end
