# A torchvision classifier, detector or segmenter by name, such as resnet50.
source: torchvision
repo: ???
