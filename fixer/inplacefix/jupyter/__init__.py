"""`%load_ext inplacefix`: explains in-place errors as they are raised, and adds the cell magic `%%inplacefix`."""
