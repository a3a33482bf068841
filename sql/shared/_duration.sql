-- Seconds as a person would say them.
create macro _duration(seconds) as
case
    when seconds < 10 then printf('%.2g s', seconds::double)
    when seconds < 120 then printf('%.0f s', seconds::double)
    when seconds < 2 * 3600 then printf('%.0f minutes', seconds / 60)
    when seconds < 48 * 3600 then printf('%.1f hours', seconds / 3600)
    else printf('%.1f days', seconds / 86400)
end
