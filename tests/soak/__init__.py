"""The fault campaign, which `make soak` runs.

It is a row of episodes. Each sets a scene, does one command undisturbed (the twin), and then does it again
and again from the same start, with faults. `campaign` has the programme, `scenes` the starts and commands,
`trials` what must hold, and `states` how that is seen. `processes` runs a command with one of `faults`.
"""
