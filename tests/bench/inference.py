"""False positives and interval coverage, in seeded studies with a known truth."""

from simulation import SETTINGS, simulate

STUDIES = 4_000


def main():
    print(
        f"{STUDIES:,} studies a setting, 3 repeats. With equal rates, a significant result is a false positive."
    )
    print("clusters  rates        sign-flip  pooled McNemar  rate covered  difference covered")
    for clusters, largest, first, second, likeness in SETTINGS:
        found = simulate(clusters, largest, first, second, likeness, STUDIES)
        shares = (
            f"{share:{width}.1%}" for share, width in zip(found.values(), (10, 15, 13, 19), strict=True)
        )
        print(f"{clusters:8}  {first:.2f}  {second:.2f} ", *shares)
