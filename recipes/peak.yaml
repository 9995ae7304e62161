# For bench: the precision and batch size at which this device is fastest.
precision: auto
batch-size: auto
