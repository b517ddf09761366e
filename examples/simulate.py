"""Write the example tables. Every value in them is simulated."""

from pathlib import Path

import numpy as np
import polars as pl

HERE = Path(__file__).parent
SENSORS = {"attic": (24.0, 2.0), "cellar": (12.0, 0.4), "kitchen": (21.0, 1.0), "porch": (8.0, 3.0)}


def readings(rng, sizes):
    """Temperature and humidity, which falls as the temperature rises, for each sensor."""
    names = rng.permutation(np.repeat(list(SENSORS), sizes))
    mean, sd = np.array([SENSORS[name] for name in names]).T
    temperature = rng.normal(mean, sd)
    humidity = 85 - 1.8 * temperature + rng.normal(0, 2, len(names))
    columns = {"sensor": names, "temperature": temperature.round(1), "humidity": humidity.round()}
    return pl.DataFrame(columns)


def main():
    rng = np.random.default_rng(1)
    sensors = readings(rng, [60, 45, 80, 6])
    sensors[17, "temperature"] = None
    sensors.write_csv(HERE / "simulated_sensors.csv")
    today = readings(rng, [6, 6, 6, 6])
    today[int((today["sensor"] == "cellar").arg_max()), "temperature"] = 15.2
    today.write_csv(HERE / "simulated_sensors_today.csv")
    visitors = np.array([4100, 3950, 4020])
    orders = rng.binomial(visitors, [0.050, 0.052, 0.062])
    test = {"page": ["current", "shorter", "one-click"], "visitors": visitors, "orders": orders}
    pl.DataFrame(test).write_csv(HERE / "simulated_test.csv")


if __name__ == "__main__":
    main()
