# A torchvision classifier by name, such as resnet50.
source: torchvision
repo: ???
