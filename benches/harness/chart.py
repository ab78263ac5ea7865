"""Events per CPU-second as an SVG bar chart."""

from .results import Results, key
from .workloads import DRAINED

LABELS = {
    "floor": "librdkafka, only reading",
    "tallyfold": "tallyfold",
    "java": "hand-written Java",
    "flink": "Flink SQL",
    "streams": "Kafka Streams",
    "clickhouse": "ClickHouse",
}
COLOURS = {"floor": "#d0d7de", "tallyfold": "#0969da"}
PEER_COLOUR = "#8c959f"
WIDTH, BAR_LEFT, LONGEST_BAR, ROW = 760, 280, 420, 18


def svg(results: Results) -> str:
    rates = {
        workload.name: {
            name: 1e3 / found.cpu_ns
            for name in LABELS
            if (found := results.figures(key(workload.name, name))) and found.cpu_ns > 0
        }
        for workload in DRAINED
    }
    highest = max((rate for bars in rates.values() for rate in bars.values()), default=1)
    parts = [
        '<text x="16" y="26" font-size="15">Million events per CPU-second; more is better</text>'
    ]
    y = 44
    for workload, bars in rates.items():
        if not bars:
            continue
        y += ROW
        parts.append(f'<text x="16" y="{y}" font-weight="bold">{workload}</text>')
        for name, rate in bars.items():
            length, colour = LONGEST_BAR * rate / highest, COLOURS.get(name, PEER_COLOUR)
            parts += [
                f'<text x="{BAR_LEFT - 8}" y="{y}" text-anchor="end">{LABELS[name]}</text>',
                f'<rect x="{BAR_LEFT}" y="{y - 11}" width="{length:.1f}" height="14" fill="{colour}"/>',
                f'<text x="{BAR_LEFT + length + 6:.1f}" y="{y}">{rate:.2f}</text>',
            ]
            y += ROW
    head = (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {y}" width="{WIDTH}" '
        'font-family="sans-serif" font-size="12" fill="#1f2328">'
    )
    return "\n".join([head, '<rect width="100%" height="100%" fill="#fff"/>', *parts, "</svg>\n"])
