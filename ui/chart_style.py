"""The colours that plots and the page share."""

# Tableau 10, reordered so that the first few differ most.
PALETTE = (
    *("#4e79a7", "#f28e2b", "#59a14f", "#e15759", "#b07aa1"),
    *("#76b7b2", "#edc948", "#9c755f", "#ff9da7", "#79706e"),
)
