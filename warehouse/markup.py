"""Keeping users' text as text in a terminal, in Markdown and in LaTeX."""

import re

# Control characters and direction overrides, with which a run's name could redraw the screen.
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
# An underscore inside a word is plain text.
_MARKDOWN = re.compile(r"[\\|*`<>\[\]&~$]|(?<![^\W_])_|_(?![^\W_])")
# pdfLaTeX stops at these letters and signs, which are common in the labels of an ablation.
_MATH = {
    "αβγδεζηθ": "alpha beta gamma delta varepsilon zeta eta theta",
    "ικλμνξπρ": "iota kappa lambda mu nu xi pi rho",
    "στυφχψωϵ": "sigma tau upsilon phi chi psi omega epsilon",
    "ΓΔΘΛΞΠΣΦΨΩ": "Gamma Delta Theta Lambda Xi Pi Sigma Phi Psi Omega",
    "ϕϑς∆": "phi vartheta varsigma Delta",
    "≤≥≠≈∞∈√": "leq geq neq approx infty in surd",
}
_LATEX = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    # At the start of a row, these would be taken for arguments of the line break before it.
    | {character: f"{{{character}}}" for character in "*[]"}
    | {
        sign: f"$\\{command}$"
        for signs, commands in _MATH.items()
        for sign, command in zip(signs, commands.split(), strict=True)
    }
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "`": r"\textasciigrave{}",
        "\N{MINUS SIGN}": "$-$",
    }
)


def printable(text: str, keep: str = "") -> str:
    return _CONTROL.sub(lambda found: found[0] if found[0] in keep else ascii(found[0])[1:-1], text)


def markdown_text(text: str) -> str:
    return _MARKDOWN.sub(r"\\\g<0>", printable(text))


def latex_text(text: str) -> str:
    # Two hyphens would become a dash.
    return re.sub("-(?=-)", "-{}", printable(text).translate(_LATEX))
