# ResNet-50 on ImageNet in 90 epochs. Give --data.
# Published: about 76% top-1 (tf_cnn_benchmarks, whose recipe is much like this one).
# Not reproduced: it has never been run to its end.
model: resnet50
epochs: 90
batch-size: 32
augment: imagenet
mean: [0.485, 0.456, 0.406]
std: [0.229, 0.224, 0.225]
zero-init-residual: true
optimizer: sgd
nesterov: true
weight-decay: 1e-4
no-decay: norm
lr: 0.1
scale-lr: 256
schedule: step
decay-epochs: [30, 60, 80]
warmup-epochs: 5
precision: auto
