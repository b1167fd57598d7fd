"""Function approximators and their kernels: perceptrons, torch modules, tile codings and nearest neighbours."""
