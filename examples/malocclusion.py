"""What drives the growth of the face in children with malocclusion, and what does treatment do?

    python examples/malocclusion.py [dental.csv] [--output FOLDER]

After Scutari, Auconi, Caldarelli and Franchi (2017), "Bayesian networks analysis of malocclusion
data", Scientific Reports 7. Their table of 143 patients is published as dental.csv at
github.com/assaeunji/causal-bayesian-network. Without it, a simulated table is used.
"""

import argparse
from pathlib import Path

import gbnx

FEATURES = ["dANB", "dPPPM", "dIMPA", "dCoA", "dGoPg", "dCoGo"]
SIMULATED = Path(__file__).with_name("malocclusion-simulated.csv")


def run_analysis(table, output):
    # The paper takes every column for a number with normal noise, even the two that are yes/no.
    data = gbnx.Dataset(table, kinds="gaussian")

    # 1. What is known before looking at the data.
    known = gbnx.Constraints(
        tiers=["dT", "Treatment", "Growth", FEATURES],
        forbidden=[("dT", "Treatment")],
        required=[("dANB", "dIMPA"), ("dPPPM", "dIMPA"), ("dT", "Growth")],
    )

    # 2. One graph. The paper uses hill climbing; for new work, prefer gbnx.learn.
    single = gbnx.hill_climb(data, constraints=known)
    print(f"\nHill climbing: {len(single.edges)} arcs, BIC {single.graph['score_value']:.3f}")
    groups = {"face": FEATURES, "patient": ["dT", "Treatment", "Growth"]}
    gbnx.draw(single, title="Malocclusion", groups=groups).save(output / "single.html")

    # 3. How much of it survives resampling.
    strengths = gbnx.bootstrap(data, gbnx.hill_climb, constraints=known, replicates=200, seed=1)
    print("\nLinks in most of 200 resamples")
    strong = strengths.query("strength > 0.5 and direction >= 0.5")
    print(
        strong[["from", "to", "strength", "direction", "replicates"]]
        .round(2)
        .to_string(index=False)
    )
    titles = ("averaged DAG", "single DAG")
    gbnx.draw_comparison(gbnx.average(strengths, threshold=0.5), single, titles=titles).save(
        output / "compare.svg"
    )

    # 4. Keep the strong arcs only.
    pruned = gbnx.average(strengths, threshold=0.85)

    # 5. A regression for each node.
    model = gbnx.fit(pruned, data)
    print(f"\nThe {len(model.edges)} arcs stronger than 0.85\n{gbnx.summary(model).equations}")
    gbnx.draw(model, groups=groups, coefficients=True).save(output / "model.svg")

    # 6. How well the whole procedure predicts patients that it has not seen.
    targets = [*FEATURES, "Growth"]
    validation = gbnx.cross_validate(
        data, gbnx.hill_climb, constraints=known, targets=targets, folds=10, runs=10, seed=1
    )
    print(f"\n{validation}")

    # 7. Questions.
    untreated = gbnx.query(model, ["dCoGo", "dPPPM"], given={"Treatment": (None, 0.5)})
    slope = untreated.covariance.loc["dCoGo", "dPPPM"] / untreated.std["dCoGo"] ** 2
    print(f"\nUntreated patients\n{untreated}\ndPPPM changes by {slope:.2f} per unit of dCoGo")

    print("\nMean dANB where the lower jaw does not grow (|dGoPg| < 0.1)")
    for name, treatment in (("untreated", (None, 0.5)), ("treated", (0.5, None))):
        answer = gbnx.query(model, "dANB", given={"dGoPg": (-0.1, 0.1), "Treatment": treatment})
        print(f"{name:>10}: {answer.mean['dANB']:.2f}")

    # Seeing no growth suggests that little time has passed. Preventing growth suggests nothing.
    conditional_mean = gbnx.query(model, "dCoGo", given={"dGoPg": 0}).mean["dCoGo"]
    # The data may leave the arcs at dGoPg open, so this assumes that they point as drawn.
    interventional_mean = gbnx.query(model, "dCoGo", do={"dGoPg": 0}, as_drawn=True).mean["dCoGo"]
    print(
        f"\nMean dCoGo is {conditional_mean:.2f} given dGoPg = 0, "
        f"but {interventional_mean:.2f} under do(dGoPg = 0)"
    )

    # 8. The same graph, with Growth and Treatment as the yes/no columns that they are.
    yes_no = gbnx.fit(pruned, table)
    print("\nGrowth and Treatment as numbers, and as yes/no")
    for name, fitted, treated in (("numbers", model, (0.5, None)), ("yes/no", yes_no, 1)):
        growth = gbnx.sample(fitted, 100_000, seed=1)["Growth"]
        answer = gbnx.query(fitted, "dANB", given={"Treatment": treated})
        print(
            f"{name:>10}: Growth is outside 0 to 1 in {1 - growth.between(0, 1).mean():.0%} of "
            f"its draws, and the treated have a mean dANB of {answer.mean['dANB']:.2f}"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("table", nargs="?", type=Path, help="the path of dental.csv")
    parser.add_argument("--output", type=Path, default=Path("malocclusion-output"))
    options = parser.parse_args()
    if options.table is None:
        print("No table given: using 143 rows simulated from the network fitted to the real ones.")
    table = gbnx.read_table(options.table or SIMULATED)
    options.output.mkdir(parents=True, exist_ok=True)
    run_analysis(table, options.output)
    print(f"\nThe pictures are in {options.output}")
