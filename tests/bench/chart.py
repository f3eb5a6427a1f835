"""How many times better than each peer, as bars."""

from html import escape

COLOURS = {"Ninetrix": "#2563eb", "openai-agents": "#d97706"}
LABELS, BARS, ROW = 330, 360, 20


def chart(figures):
    compared = [
        figure for figure in figures if figure.baseline_name in COLOURS and figure.has_goal and figure.ours
    ]
    gains = [figure.score if figure.unit == "a second" else 1 / figure.score for figure in compared]
    width, height = LABELS + BARS + 150, ROW * (len(compared) + 2)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" font-family="sans-serif" '
        f'font-size="12"><rect width="{width}" height="{height}" fill="#fff"/>',
        f'<text x="{LABELS}" y="{ROW}" font-weight="bold">times better than the peer</text>',
    ]
    for number, (figure, gain) in enumerate(zip(compared, gains, strict=True)):
        y, length, colour = ROW * (number + 2), BARS * gain / max(gains), COLOURS[figure.baseline_name]
        parts += [
            f'<text x="{LABELS - 8}" y="{y}" text-anchor="end">{escape(figure.what)}</text>',
            f'<rect x="{LABELS}" y="{y - 11}" width="{length:.0f}" height="14" fill="{colour}"/>',
            f'<text x="{LABELS + length + 6:.0f}" y="{y}">{gain:.1f}× {figure.baseline_name}</text>',
        ]
    return "\n".join([*parts, "</svg>\n"])
