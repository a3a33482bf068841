-- Whether a reward function or score is, by its name, about getting the answer right.
create macro _is_correctness(metric) as
regexp_matches(metric, '(?i)accura|correct|exact|pass|solve|success|(^|[/_])acc([/_]|$)')
