"""Write tests/packed/train_32x32.mat: three made-up pictures in SVHN's layout, as SciPy saves MATLAB files."""

from pathlib import Path

import numpy as np
from scipy.io import savemat

row, column, channel, picture = np.indices((32, 32, 3, 3))
pictures = (row + 2 * column + 50 * channel + 7 * picture).astype(np.uint8)
arrays = {"X": pictures, "y": np.array([[1.0], [10.0], [9.0]])}
savemat(Path(__file__).parent.parent / "tests/packed/train_32x32.mat", arrays, do_compression=True)
