# A file of COCO annotations, and the folder of its pictures.
source: coco
path: ???
images: ???
# A detector pads a batch's pictures to one size, which moves its answers.
batch_size: 1
