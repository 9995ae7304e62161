# MLPerf's ResNet-50 with LARS, at its reference point for a batch of 4,096. Give --data, and on few
# devices --accumulate. The rates are for this batch and no other.
# Published: 75.9% top-1 after 40 epochs, as the mean of ten or more runs (MLPerf Training v4.0).
# Not reproduced: it has never been run to its end.
model: resnet50
epochs: 42
target-accuracy: 75.9%
eval-every: 4
global-batch-size: 4096
augment: imagenet
# The mean is subtracted, and pixels keep their scale of 0 to 255.
mean: [0.485, 0.458, 0.408]
std: 0.0039216
label-smoothing: 0.1
optimizer: lars
weight-decay: 2e-4
lr: 10
schedule: polynomial
final-lr: 1e-4
warmup-epochs: 5
precision: auto
