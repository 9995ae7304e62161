# ResNet-32 on CIFAR-10 with SGD, as in He et al. 2015.
# Published: 92.49% top-1, and 91.25% with --model resnet20.
# Not reproduced: it has never been run to its end.
data: cifar10
model: resnet32
epochs: 164
global-batch-size: 128
augment: crop-flip
optimizer: sgd
weight-decay: 1e-4
lr: 0.1
schedule: step
decay-epochs: [82, 123]
warmup-epochs: 0
precision: auto
