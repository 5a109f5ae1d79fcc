"""Write the towns and their routes: `python -m carla_scenarios.generate [--seed N] [--out DIR]`."""

import argparse
from pathlib import Path
from random import Random

from carla_scenarios.generator import gridford, hillcrest, ringway, scenario_types, team_routes, team_towns
from carla_scenarios.generator.markup import serialise
from carla_scenarios.generator.opendrive import opendrive
from carla_scenarios.generator.route_file import route_file

BUNDLED_SEED = 0
BUNDLED_DIR = Path(__file__).parent


def generate(seed: int = BUNDLED_SEED) -> dict[str, bytes]:
    """Each file's content, by its path under the output folder."""
    # A stream for each town, so that editing one leaves the others as they were.
    grid = gridford.build(Random(f"Gridford {seed}"))
    hills = hillcrest.build(Random(f"Hillcrest {seed}"))
    documents = {f"towns/{town.name}.xodr": opendrive(town) for town in (grid, hills)}
    ring = ringway.build(Random(f"Ringway {seed}"))
    documents["towns/Ringway.xodr"] = ringway.opendrive(ring)
    documents["routes/scenario_types.xml"] = route_file(scenario_types.routes(grid, ring))
    documents["routes/demo.xml"] = route_file([gridford.demo(grid)])
    documents["routes/town_tour.xml"] = route_file([*gridford.tour(grid), *hillcrest.tour(hills)])
    meetham, roundwell, slipgate = team_towns.meetham(), team_towns.roundwell(), team_towns.slipgate()
    farfield = team_towns.farfield()
    documents |= {f"towns/{town.name}.xodr": opendrive(town) for town in (meetham, farfield)}
    documents |= {f"towns/{layout.town.name}.xodr": layout.root for layout in (roundwell, slipgate)}
    documents["suites/routes.xml"] = route_file(
        team_routes.routes(grid, meetham, roundwell.town, slipgate.town)
    )
    documents["suites/tuning_routes.xml"] = route_file(team_routes.tuning_routes(meetham, hills))
    documents["suites/test_routes.xml"] = route_file(team_routes.held_out_routes(farfield))
    return {name: serialise(root) for name, root in documents.items()}


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        prog="python -m carla_scenarios.generate", description="Write the towns and their routes."
    )
    parser.add_argument("--seed", type=int, default=BUNDLED_SEED, help="default: that of the bundled files")
    parser.add_argument("--out", type=Path, default=BUNDLED_DIR, help="default: over the bundled files")
    args = parser.parse_args(argv)
    for name, content in generate(args.seed).items():
        path = args.out / name
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
        except OSError as error:
            parser.error(f"cannot write {path}: {error.strerror}")
        print(path)


if __name__ == "__main__":
    main()
