"""An unbalanced field trial, made by arithmetic alone so that R's answers to it stay true."""

import numpy as np
import pandas as pd


def plots(rows=60):
    i = np.arange(1, rows + 1)
    df = pd.DataFrame(
        {
            "a": np.array(list("pqr"))[i * i // 7 % 3],
            "b": np.array(list("uvw"))[i * 7 % 11 % 3],
            "c": np.array(list("st"))[i * i % 17 % 2],
            "x": 2 + np.sin(i * 1.7),
            "z": np.cos(i * i),
            "w": 0.5 + i % 4,
        }
    )
    noise = np.sin(i**3) * df.x + np.sin(i / 3) / 2
    return df.assign(y=df.x + (df.a == "q") * df.x - (df.b == "w") + noise)
