"""What `--check` found, in words."""

from collections.abc import Mapping

_CLEARLY_WORSE = 1.15


def describe_check(check: Mapping[str, Mapping[str, float]], method: str) -> str:
    if not check:
        return "  too few pixels were scanned to hold any back"
    lines = [f"  on {check[method]['pixels']:,} scanned pixels held back:"]
    lines += [
        f"    {name:<11} RMS error {row['rms_counts']:.3g} counts, "
        f"{row['inside_90']:.0%} inside its 90% bars"
        for name, row in check.items()
    ]
    best = min(check, key=lambda name: check[name]["rms_counts"])
    if check[method]["rms_counts"] > _CLEARLY_WORSE * check[best]["rms_counts"]:
        lines.append(f"  distrust {method} on this scan: --method {best} predicts it better")
    return "\n".join(lines)
