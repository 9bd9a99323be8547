"""The README's chart: for each workload, a bar of time for each contender, with its peak memory."""

from html import escape

from .report import Results, megabytes
from .tools import Stop

LABELS = {
    "rechunk": "rechunk",
    "tensorstore-tuned": "TensorStore, tuned by hand",
    "tensorstore-memory": "TensorStore, all in memory",
    "rechunker": "rechunker",
    "zarrs_reencode": "zarrs_reencode",
    "floor": "the codecs alone",
}
COLOURS = {"rechunk": "#0b6bcb", "floor": "#d0d7de"}
INK, FAINT, PEER = "#1f2328", "#59636e", "#8c959f"
WIDTH, MARGIN, BARS_FROM, LONGEST_BAR, LINE = 760, 16, 210, 310, 22


def text(x: float, y: float, words: str, style: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y}" {style}>{escape(words)}</text>'


def draw(results: Results) -> str:
    sections = [section for section in results.sections if section.mode == "peers" and section.runs]
    if not sections:
        raise Stop("the chart needs figures from the peers mode")
    slowest = max(section.summary(label).seconds for section in sections for label in section.runs)
    title = "Time to rechunk, and peak memory (shorter is better)"
    y = MARGIN + 14
    parts = [text(MARGIN, y, title, 'font-size="16" font-weight="600"')]
    for section in sections:
        y += LINE + 10
        budget = (
            f"{section.workload}: {megabytes(section.data_bytes)} with a budget of {megabytes(section.max_mem_bytes)}"
        )
        parts.append(text(MARGIN, y, budget, 'font-weight="600"'))
        for label in (label for label in LABELS if label in section.runs):
            y += LINE
            run = section.summary(label)
            length, figures = LONGEST_BAR * run.seconds / slowest, f"{run.seconds:.1f} s"
            if peak := run.peak_memory_bytes:
                figures += f", {megabytes(peak)}" + (" (over budget)" if peak > section.max_mem_bytes else "")
            weight, colour = 'font-weight="600"' if label == "rechunk" else "", COLOURS.get(label, PEER)
            parts += [
                text(BARS_FROM - 8, y, LABELS[label], f'text-anchor="end" {weight}'),
                f'<rect x="{BARS_FROM}" y="{y - 12}" width="{length:.1f}" height="15" rx="2" fill="{colour}"/>',
                text(BARS_FROM + length + 6, y, figures, weight),
            ]
    y += LINE + 10
    parts.append(text(MARGIN, y, results.machine, f'font-size="11" fill="{FAINT}"'))
    size = f'width="{WIDTH}" height="{y + MARGIN}"'
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" {size} viewBox="0 0 {WIDTH} {y + MARGIN}" role="img"',
            f'  font-family="system-ui, sans-serif" font-size="13" fill="{INK}">',
            f"<title>{title}</title>",
            f'<rect {size} rx="6" fill="#fff"/>',
            *parts,
            "</svg>\n",
        ]
    )
