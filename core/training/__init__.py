"""One step of training or evaluation, on any number of cores, devices and machines."""
