# For bench: a precision and a batch size that are chosen for speed on this device.
precision: auto
batch-size: auto
