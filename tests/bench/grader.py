"""How many planted defects the grader reports in their own class, over the 120 bundled tasks."""

from test_suite import catch_rates
from workflows import suite


def main():
    for fault, (caught, made) in catch_rates(suite().cases).items():
        print(f"{fault}: {caught} of {made} mutants ({caught / made:.1%}). Target: at least 98%.")
