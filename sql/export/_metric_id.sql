-- One column to join on, as BI tools want. It is the same in every export, and never looks like a number.
create macro _metric_id(split, dataset, metric) as
'm' || left(md5(split || chr(10) || dataset || chr(10) || metric), 15)
